//! A server's tools and results, in the terms of a loop.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;
use siphasher::sip::SipHasher13;

use crate::Failure;
use crate::model::Image;
use crate::schema::legal_name;
use crate::tool::Content;

/// Leaves room in the 64 characters of a name for a dash and eight hexadecimal digits.
const LONGEST_STEM: usize = 55;

pub(super) const UNKNOWN: &str = "[content of an unknown kind, not shown]";

/// A tool as its server describes it. All of it is the server's own claim.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RemoteTool {
    /// Its name on the server.
    pub name: String,
    /// What it does.
    pub description: String,
    /// Whether it says that it changes nothing.
    pub read_only: bool,
    /// False only if it says that it destroys nothing.
    pub destructive: bool,
}

impl RemoteTool {
    pub(super) fn of(tool: &rmcp::model::Tool) -> Self {
        let hints = tool.annotations.clone().unwrap_or_default();
        let read_only = hints.read_only_hint.unwrap_or(false);
        Self {
            name: tool.name.to_string(),
            description: tool
                .description
                .as_deref()
                .or(tool.title.as_deref())
                .unwrap_or_default()
                .into(),
            read_only,
            destructive: !read_only && hints.destructive_hint.unwrap_or(true),
        }
    }

    /// The name that a model sees. It depends on no other tool, so a stored call finds the same
    /// tool after the list has changed.
    pub(super) fn offered_name(&self, server: &str) -> String {
        // The first `_` ends the server's name, or `a_b` with `c` would clash with `a` with `b_c`.
        let wanted = format!("{}_{}", server.replace(['_', ' '], "-"), self.name);
        let legal = legal_name(&wanted);
        if legal == wanted {
            return wanted;
        }
        // The standard library's hash may change between releases.
        let hash = SipHasher13::new().hash(wanted.as_bytes()) as u32;
        format!("{legal:.LONGEST_STEM$}-{hash:08x}")
    }
}

/// A result as plain text or plain JSON where it is only that, and otherwise as a [`Content`].
pub(super) fn outcome(result: CallToolResult) -> Result<Value, Failure> {
    let mut content = Content::default();
    let mut texts = Vec::new();
    for block in result.content {
        match read(block) {
            Part::Text(text) => texts.push(text),
            Part::Image(image) => content.images.push(image),
        }
    }
    let structured = result.structured_content;
    content.data = (structured.filter(|data| !repeats(&texts, data))).unwrap_or_default();
    content.text = texts.join("\n");
    if result.is_error.unwrap_or(false) {
        let (mut why, images) = content.for_model();
        why.extend(images.iter().map(|_| "\n[an image, not shown]"));
        let why = Some(why.trim_start()).filter(|why| !why.is_empty());
        let why = why.unwrap_or("the tool failed and gave no reason");
        return Err(Failure::new("tool_error", why));
    }
    Ok(match content {
        Content {
            text,
            data: Value::Null,
            images,
        } if images.is_empty() => text.into(),
        Content { text, data, images } if text.is_empty() && images.is_empty() => data,
        content => serde_json::json!(content),
    })
}

/// Whether the text says all that `data` does. The protocol advises that, and the model need not read it twice.
fn repeats(texts: &[String], data: &Value) -> bool {
    let says = |text: &String, value: &Value| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|said| said == *value)
    };
    // Python's servers wrap what is not an object, and give each item of a list a text of its own.
    let wrapped = data.as_object().filter(|fields| fields.len() == 1);
    let inner = wrapped
        .and_then(|fields| fields.get("result"))
        .unwrap_or(data);
    let says_each = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && std::iter::zip(texts, items).all(|(text, item)| says(text, item))
    };
    texts.iter().any(|it| says(it, data) || says(it, inner))
        || inner.as_array().is_some_and(says_each)
}

enum Part {
    Text(String),
    Image(Image),
}

/// Models take no other media, and its base64 would fill the context to no purpose.
fn read(block: ContentBlock) -> Part {
    let image = |media_type: &str, base64: &str| {
        let media_type = media_type.to_lowercase().replace("/jpg", "/jpeg");
        Part::Image(Image::from_url(format!(
            "data:{media_type};base64,{base64}"
        )))
    };
    Part::Text(match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(sent) => return image(&sent.mime_type, &sent.data),
        ContentBlock::Audio(audio) => format!("[audio, {}, not shown]", audio.mime_type),
        ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            ResourceContents::BlobResourceContents {
                mime_type: Some(kind),
                blob,
                ..
            } if kind.starts_with("image/") => {
                return image(&kind, &blob);
            }
            ResourceContents::BlobResourceContents { uri, .. } => {
                format!("[binary data, {uri}, not shown]")
            }
            _ => "[a resource, not shown]".into(),
        },
        _ => UNKNOWN.into(),
    })
}

//! A server's tools and results, in the terms of a loop.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;
use siphasher::sip::SipHasher13;

use crate::Failure;
use crate::schema::legal_name;

/// Leaves room in the 64 characters of a name for a dash and eight hexadecimal digits.
const LONGEST_STEM: usize = 55;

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

/// What a result says in words, or its structured content if it has no words.
pub(super) fn outcome(result: CallToolResult) -> Result<Value, Failure> {
    let text = result
        .content
        .into_iter()
        .map(words)
        .collect::<Vec<_>>()
        .join("\n");
    match (
        result.is_error.unwrap_or(false),
        result.structured_content.filter(|_| text.is_empty()),
    ) {
        (true, None) if text.is_empty() => Err(Failure::new(
            "tool_error",
            "the tool failed and gave no reason",
        )),
        (true, structured) => Err(Failure::new(
            "tool_error",
            structured.map_or(text, |value| value.to_string()),
        )),
        (false, structured) => Ok(structured.unwrap_or(text.into())),
    }
}

/// A tool's message can hold only text, and base64 would fill the context to no purpose.
fn words(block: ContentBlock) -> String {
    match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => format!("[an image, {}, not shown]", image.mime_type),
        ContentBlock::Audio(audio) => format!("[audio, {}, not shown]", audio.mime_type),
        ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            ResourceContents::BlobResourceContents { uri, .. } => {
                format!("[binary data, {uri}, not shown]")
            }
            _ => "[a resource, not shown]".into(),
        },
        _ => "[content of an unknown kind, not shown]".into(),
    }
}

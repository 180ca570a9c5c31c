//! A result with more in it than text or JSON.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Image;

/// The kinds of image that every server with vision takes.
const MEDIA_TYPES: [&str; 4] = ["png", "jpeg", "gif", "webp"];

/// A tool's result that the model gets as text and images. Return it from a tool as you would any value.
///
/// ```
/// use agent_core::model::Image;
/// use agent_core::tool::Content;
///
/// /// Takes a picture of the screen.
/// #[agent_core::tool]
/// async fn screenshot() -> Content {
///     Content::new("The login page.").with_image(Image::from_bytes("image/png", b"..."))
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "tool_content")]
#[non_exhaustive]
pub struct Content {
    /// What it says in words.
    pub text: String,
    /// Structured data, which the model reads as JSON after the text.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
    /// Its images. The model is shown the PNG, JPEG, GIF and WebP ones that were made from bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Content {
    /// Text, with no data or image yet.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Adds an image.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// The content that a call's result holds, if the tool returned one.
    pub fn from_result(result: &Value) -> Option<Self> {
        Self::deserialize(Some(result).filter(|it| it["type"] == "tool_content")?).ok()
    }

    /// The text and the images that the model gets.
    pub(crate) fn for_model(self) -> (String, Vec<Image>) {
        // JSON from anywhere can pass through a tool, and must not make the server fetch an address.
        let is_shown = |image: &Image| {
            let media_type = image.inline().map_or("", |(media_type, _)| media_type);
            (media_type.strip_prefix("image/")).is_some_and(|it| MEDIA_TYPES.contains(&it))
        };
        let (shown, others): (Vec<_>, Vec<_>) = self.images.into_iter().partition(is_shown);
        let notes = others.iter().map(|image| {
            let what = image
                .inline()
                .map_or(image.url(), |(media_type, _)| media_type);
            format!("[an image, {what}, not shown]")
        });
        let data = (!self.data.is_null()).then(|| self.data.to_string());
        let lines = [self.text].into_iter().chain(data).chain(notes);
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        (lines.join("\n"), shown)
    }
}

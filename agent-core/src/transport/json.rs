//! JSON that is written once, and copied into each request.
//!
//! Making a `RawValue` would parse the text again, which costs half as much as writing it.

use std::borrow::Cow;
use std::io;

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;
use serde_json::value::RawValue;

/// One value as text. Only this module's functions can serialise what holds one.
#[derive(Hash)]
pub(crate) struct Json<'a>(Cow<'a, [u8]>);

impl Json<'static> {
    pub fn of(value: &impl Serialize) -> Self {
        let mut text = write(value, Vec::with_capacity(128));
        text.shrink_to_fit();
        Json(text.into())
    }
}

impl Json<'_> {
    pub fn borrowed(&self) -> Json<'_> {
        Json(Cow::Borrowed(&self.0))
    }

    #[cfg(feature = "openai")]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Adds `"name":value` to an object that has a member already.
    #[cfg(feature = "anthropic")]
    pub fn add_member(&mut self, member: &str) {
        self.0 = ([&self.0[..self.0.len() - 1], b",", member.as_bytes(), b"}"].concat()).into();
    }
}

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Json(raw.get().as_bytes().into())
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(&self.0)
    }
}

/// Adds `value` to `text`. It must serialise no bytes but those of a [`Json`].
pub(crate) fn write(value: &impl Serialize, mut text: Vec<u8>) -> Vec<u8> {
    let mut to = serde_json::Serializer::with_formatter(&mut text, CopyBytes);
    (value.serialize(&mut to)).expect("strings and JSON values serialise");
    text
}

struct CopyBytes;

impl Formatter for CopyBytes {
    fn write_byte_array<W: io::Write + ?Sized>(
        &mut self,
        to: &mut W,
        json: &[u8],
    ) -> io::Result<()> {
        to.write_all(json)
    }
}

//! Keeps keys out of errors, since some servers quote them back.

/// Shorter values, such as the placeholder key `none`, are ordinary words that errors need.
const SHORTEST: usize = 8;

/// Values to blank. It has no `Debug`, so that nothing which holds it can show them by accident.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, value: &str) {
        let secret = value.strip_prefix("Bearer ").unwrap_or(value);
        if secret.len() >= SHORTEST {
            self.0.push(secret.into());
        }
    }

    pub fn redact(&self, text: &mut String) {
        for secret in &self.0 {
            *text = text.replace(secret, "[redacted]");
        }
    }
}

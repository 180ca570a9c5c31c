//! Addresses and headers as people type them, and keeping the keys in them out of errors.

use std::net::IpAddr;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{ClientBuilder, Url};

use crate::tls::{self, Trust};

/// Shorter values, such as the placeholder key `none`, are ordinary words that errors need.
const SHORTEST_SECRET: usize = 8;

/// Shorter parts of a path are names, such as `deployments`.
const SHORTEST_KEY_IN_A_PATH: usize = 20;

/// `None` unless it is an http or https address.
pub(crate) fn address(text: &str) -> Option<Url> {
    Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// A header that `Debug` does not show, or what is wrong with it.
pub(crate) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name.trim())
        .map_err(|_| "a header's name may hold only letters, digits and dashes")?;
    let value = header_value(value, &format!("the header `{name}`"))?;
    Ok((name, value))
}

pub(crate) fn header_value(text: &str, what: &str) -> Result<HeaderValue, String> {
    let text = text.trim();
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii()).ok_or_else(|| {
        format!("{what} holds a line break or another character that HTTP cannot carry; copy it again")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// The start of a client for `url`, or why there can be none.
pub(crate) fn client_for(url: &Url) -> Result<ClientBuilder, String> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost"
        || host
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified());
    let tls = |trust| tls::client(trust, &["h2", "http/1.1"]);
    let tls = match (url.scheme(), is_local) {
        // Loading the system's certificates takes longer than a turn.
        ("http", true) => tls(Trust::nobody()),
        // Only a proxy could need them, and a small container has none.
        ("http", false) => tls(Trust::System).or_else(|_| tls(Trust::nobody())),
        _ => tls(Trust::System),
    };
    let tls = tls.map_err(|error| {
        format!("HTTPS cannot be set up ({error}); install the system's CA certificates")
    })?;
    let builder = reqwest::Client::builder()
        .user_agent(concat!("agent-core/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls);
    // A proxy cannot reach this machine.
    Ok(if is_local {
        builder.no_proxy()
    } else {
        builder
    })
}

/// Values to blank, since some servers quote them back. It has no `Debug`, so that nothing which holds it can show
/// them by accident.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// Adds a key, less any `Bearer` or `Basic` before it.
    pub fn add(&mut self, value: &str) {
        let secret = match value.trim().split_once(' ') {
            Some((scheme, key))
                if ["bearer", "basic", "token"]
                    .iter()
                    .any(|known| scheme.eq_ignore_ascii_case(known)) =>
            {
                key.trim()
            }
            _ => value.trim(),
        };
        if secret.len() >= SHORTEST_SECRET {
            // Longest first, or blanking one that starts another would leave the other's end.
            let at = self.0.partition_point(|other| other.len() > secret.len());
            self.0.insert(at, secret.into());
        }
    }

    /// Adds the parts of an address in which hosted servers take a key, as they are sent and as they are read.
    pub fn add_address(&mut self, url: &Url) {
        self.add(url.username());
        self.add(url.password().unwrap_or_default());
        let pairs = url
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(|pair| !pair.is_empty());
        for (pair, (name, value)) in pairs.zip(url.query_pairs()) {
            if name != "api-version" {
                self.add(&value);
                self.add(pair.split_once('=').map_or(pair, |(_, sent)| sent));
            }
        }
        let parts = url.path().split('/');
        parts
            .filter(|part| part.len() >= SHORTEST_KEY_IN_A_PATH)
            .for_each(|part| self.add(part));
    }

    #[cfg(feature = "mcp")]
    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    pub fn redact(&self, text: &mut String) {
        for secret in &self.0 {
            *text = text.replace(secret, "[redacted]");
        }
    }
}

//! The TLS settings of every client.

use rustls::crypto::{CryptoProvider, ring};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

/// Whose word a server's certificate is taken on.
pub(crate) enum Trust {
    System,
    Only(RootCertStore),
}

impl Trust {
    pub fn nobody() -> Self {
        Trust::Only(RootCertStore::empty())
    }
}

/// Uses the program's own crypto provider if it has installed one. Installing ours would make its attempt fail.
pub(crate) fn client(trust: Trust, protocols: &[&str]) -> Result<ClientConfig, rustls::Error> {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but builds in a fraction of aws-lc's time"
    )]
    let provider = CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| ring::default_provider().into());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = match trust {
        Trust::System => builder.with_platform_verifier()?,
        Trust::Only(roots) => builder.with_root_certificates(roots),
    }
    .with_no_client_auth();
    config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
    Ok(config)
}

//! From a URL to the client's settings. No error here quotes the URL, since it holds a password.

use std::net::IpAddr;
use std::time::Duration;

use deadpool_postgres::tokio_postgres::Config;
use deadpool_postgres::tokio_postgres::config::{Host, SslMode};
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::describe;
use super::server::PATIENCE;
use crate::tls::{self, Trust};

/// A connection that a firewall has forgotten is found out after about this long.
const KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

pub(super) fn parse(url: &str) -> Result<Address, String> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    if !matches!(&*scheme.to_ascii_lowercase(), "postgres" | "postgresql") {
        return Err("it must start with `postgres://` or `postgresql://`".into());
    }
    // Otherwise part of a password could be taken for a name, and be shown as one.
    let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
    if place.matches('@').count() > 1 || options.contains('@') {
        return Err("in a name, a password or an option, write `@` as %40 and `?` as %3F".into());
    }
    let (mut mode, mut authorities, mut others) = (None, None, Vec::new());
    for option in options.split('&').filter(|it| !it.is_empty()) {
        match option.split_once('=') {
            Some(("sslmode", value)) => mode = Some(ssl_mode(value)?),
            Some(("sslrootcert", file)) => {
                authorities = Some(percent_decode_str(file).decode_utf8_lossy());
            }
            _ => others.push(option),
        }
    }
    let url = format!(
        "postgres://{}?{}",
        place.trim_end_matches('/'),
        others.join("&")
    );
    let mut config: Config = url.parse().map_err(|error| describe(&error))?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err("it names no host".into());
    }
    let mode = mode.unwrap_or(match is_local(&config) && authorities.is_none() {
        true => SslMode::Disable,
        false => SslMode::Require,
    });
    config.ssl_mode(mode);
    if config.get_connect_timeout().is_none() {
        // Of several hosts, the next gets its turn.
        config.connect_timeout(PATIENCE / 2);
    }
    if config.get_tcp_user_timeout().is_none() {
        // A host that has vanished is given up sooner than one that is slow to answer.
        config.tcp_user_timeout(PATIENCE);
    }
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(KEEPALIVE);
    }
    let trust = match authorities.as_deref() {
        _ if mode == SslMode::Disable => Trust::nobody(),
        None | Some("system") => Trust::System,
        Some(file) => Trust::Only(
            read_authorities(file).map_err(|why| format!("`sslrootcert` {file}: {why}"))?,
        ),
    };
    let tls = tls::client(trust, &["postgresql"]).map_err(|error| {
        format!("TLS cannot be set up ({error}); install the system's CA certificates")
    })?;
    let tls = MakeRustlsConnect::new(tls);
    Ok(Address { config, tls })
}

/// Wherever TLS is used, the certificate and the host's name are checked.
fn ssl_mode(name: &str) -> Result<SslMode, &'static str> {
    match &*name.to_ascii_lowercase() {
        "disable" => Ok(SslMode::Disable),
        "allow" | "prefer" => Ok(SslMode::Prefer),
        "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
        _ => Err("`sslmode` must be `disable`, `prefer`, `require` or `verify-full`"),
    }
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn read_authorities(file: &str) -> Result<RootCertStore, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("it holds no certificate in PEM form".into());
    }
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_computer_is_reached_without_tls_unless_the_url_says_so() {
        for (url, mode) in [
            (" POSTGRES://me@LocalHost/shop/\n", SslMode::Disable),
            ("postgres://me@[::1]:5433/shop", SslMode::Disable),
            ("postgres://me@db.invalid/shop", SslMode::Require),
            ("postgres://me@localhost,db.invalid", SslMode::Require),
            ("postgres://localhost?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://db.invalid?sslmode=disable", SslMode::Disable),
            ("postgres://localhost?sslmode=verify-full", SslMode::Require),
        ] {
            assert_eq!(parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }
}

//! A machine with no CA certificates, as a small container is.

#![cfg(target_os = "linux")]

use agent_core::OpenAi;

use crate::server::{Reply, Server};
use crate::{ask, question};

/// It runs itself again in such an environment. The mock is that process's proxy, so nothing leaves this machine.
#[tokio::test]
async fn plain_http_needs_no_certificates_and_https_says_that_it_does() {
    if std::env::var_os("WITHOUT_CERTIFICATES").is_some() {
        let at = |url: &str| OpenAi::new("mock").base_url(url);
        let heard = ask(&at("http://model.invalid/v1"), &[question()], true).await;
        assert_eq!(heard.turn.unwrap().message.text(), "Paid.");
        let secure = std::env::var("HTTP_PROXY")
            .unwrap()
            .replace("http:", "https:");
        let heard = ask(&at(&secure), &[question()], true).await;
        assert!(
            heard
                .turn
                .unwrap_err()
                .message
                .contains("install the system's CA certificates")
        );
        return;
    }
    let server = Server::replying([Reply::text("Paid.")]).await;
    let empty = tempfile::tempdir().unwrap();
    let output = tokio::process::Command::new(std::env::current_exe().unwrap())
        .arg("surroundings::")
        .env_clear()
        .env("WITHOUT_CERTIFICATES", "1")
        .env("SSL_CERT_DIR", empty.path())
        .env("HTTP_PROXY", server.url())
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        server.requests()[0].target,
        "http://model.invalid/v1/chat/completions"
    );
}

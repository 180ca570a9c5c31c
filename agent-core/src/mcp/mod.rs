//! The Model Context Protocol, in both directions.
//!
//! A [`Client`] makes a server's tools into tools of a loop. A [`Server`] offers a running machine's
//! legal events to any MCP client.

mod child;
mod client;
mod handshake;
mod legacy;
mod link;
mod overview;
mod remote;
mod repair;
mod server;
mod session;
mod web;

pub use client::Client;
pub use remote::RemoteTool;
pub use server::Server;

/// Why a connection could not be made or served. Once a client is connected, failures are its tools' values.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address or a header cannot be used.
    #[error("the MCP server `{server}` is set up wrongly: {message}")]
    Setting {
        /// The name that the server was given.
        server: String,
        /// What to change.
        message: String,
    },
    /// The server's program did not start.
    #[error("`{program}` did not start; check that it is installed and on the PATH: {cause}")]
    Start {
        /// The program.
        program: String,
        /// What the system said.
        #[source]
        cause: std::io::Error,
    },
    /// The server did not finish the handshake, or did not list its tools.
    #[error("cannot connect to the MCP server `{server}`: {message}")]
    Connect {
        /// The name that the server was given.
        server: String,
        /// What went wrong.
        message: String,
    },
    /// The client did not keep to the protocol, or could not be written to.
    #[error("cannot serve the MCP client: {0}")]
    Serve(String),
    /// The run that was to be served cannot be read.
    #[error(transparent)]
    Run(#[from] crate::run::Error),
}

impl From<Error> for crate::Failure {
    fn from(error: Error) -> Self {
        Self::new("mcp", error)
    }
}

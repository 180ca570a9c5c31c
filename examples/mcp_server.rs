//! A refund desk that any MCP client can work, and that none can talk into a refund over the limit.
//!
//! Build it with `cargo build --example mcp_server`, and add it to the client's configuration:
//!
//! ```json
//! { "mcpServers": { "refunds": { "command": "/path/to/target/debug/examples/mcp_server" } } }
//! ```

use agent_core::{Run, machine, mcp};

machine!(
    /// Settles one customer's complaint.
    pub struct Desk {
        pub complaint: String,
    }

    pub enum DeskEvent {
        /// Fetch the order that the complaint is about.
        LookUp { order: u32 },
        /// Pay the customer back.
        Refund { cents: u32 },
        /// Close the complaint with no refund.
        Decline { reason: String },
        /// The customer has withdrawn the complaint.
        #[host]
        Withdraw,
    }

    pub trait DeskActors {
        async fn amount_paid(&self, order: u32) -> Option<u32> {
            (order == 42).then_some(12_000)
        }
    }

    /// Find the order first.
    #[initial]
    fn Reading() {
        match event {
            LookUp { order } => Fetching { order },
            Withdraw => Closed,
        }
    }

    fn Fetching(order: u32) {
        match amount_paid(order).await {
            Some(paid) => Deciding { paid },
            None => Reading,
        }
    }

    /// Refund up to half of what was paid, or decline.
    fn Deciding(paid: u32) {
        match event {
            #[reason = "{cents} cents is more than half of the {paid} that were paid"]
            Refund { cents } if cents <= paid / 2 => Refunded { cents },
            Decline { reason } => Declined { reason },
            Withdraw => Closed,
        }
    }

    #[terminal]
    fn Refunded(cents: u32);

    #[terminal]
    fn Declined(reason: String);

    #[terminal]
    fn Closed();
);

#[tokio::main]
async fn main() -> Result<(), mcp::Error> {
    let complaint = "Order 42 arrived a week late.".into();
    let run = Run::new(Desk { complaint }.start(), ());
    let server = mcp::Server::new(run.handle()).describe(|machine| match machine.state() {
        DeskState::Deciding { paid } => format!("The customer paid {paid} cents."),
        _ => format!("The complaint: {}", machine.context().complaint),
    });
    tokio::spawn(run.until_finished());
    server.stdio().await
}

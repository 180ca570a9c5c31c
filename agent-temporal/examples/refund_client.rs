//! Starts refunds on Temporal and signs them off. `refund_worker` must be running.
//!
//! ```text
//! cargo run -p agent-temporal --example refund_client -- start order-7 "The lamp arrived cracked"
//! cargo run -p agent-temporal --example refund_client -- sign-off order-7
//! ```

#[path = "../../examples/refund/machine.rs"]
mod machine;

use std::error::Error;
use std::process::ExitCode;

use agent_temporal::Temporal;
use machine::{Refund, RefundEvent};

const USAGE: &str = "usage: refund_client (start ORDER COMPLAINT | show ORDER | sign-off ORDER | veto ORDER REASON)";

async fn command(words: &[&str]) -> Result<(), Box<dyn Error>> {
    let [verb, id, rest @ ..] = words else {
        return Err(USAGE.into());
    };
    let temporal = Temporal::from_env("refunds").await?;
    let refund = temporal.handle::<Refund>(id);
    match (*verb, rest) {
        ("start", &[complaint]) => {
            let (order, complaint) = (id.to_string(), complaint.into());
            temporal
                .start(
                    id,
                    Refund {
                        order,
                        complaint,
                        limit: 0,
                    }
                    .start(),
                )
                .await?;
        }
        ("sign-off", []) => refund.send(RefundEvent::SignOff).await?,
        ("veto", &[reason]) => {
            refund
                .send(RefundEvent::Veto {
                    reason: reason.into(),
                })
                .await?
        }
        ("show", []) => {}
        _ => return Err(USAGE.into()),
    }
    println!("{id}: {:?}", refund.idle().await?.state());
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let done = command(&words.iter().map(String::as_str).collect::<Vec<_>>()).await;
    u8::from(done.inspect_err(|error| eprintln!("{error}")).is_err()).into()
}

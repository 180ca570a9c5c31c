//! Serves the `refund` example's machine, unchanged, on Temporal. `refund_client` starts the runs.
//!
//! ```text
//! temporal server start-dev
//! cargo run -p agent-temporal --example refund_worker
//! ```
//!
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

#[path = "../../examples/refund/machine.rs"]
mod machine;

use agent_core::model::{Scripted, Turn};
use agent_core::{OpenAi, Prompt};
use agent_temporal::{Temporal, Workflow};
use machine::{Refund, RefundState};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let propose = Turn::call("send_event_Propose", r#"{"cents": 4000}"#);
    let model = OpenAi::from_env_or(Scripted::from_fn(move |_| Ok(propose.clone())))?;
    // `()` has the machine's placeholder actors. A real shop implements `RefundActors`.
    let refunds = Workflow::<Refund>::new(()).decide(model, |machine| {
        let Refund {
            complaint, limit, ..
        } = machine.context();
        let role =
            format!("You settle complaints about an order that cost {limit} cents. Be fair.");
        matches!(machine.state(), RefundState::Deciding)
            .then(|| Prompt::new(complaint).system(role))
    });
    let worker = Temporal::from_env("refunds")
        .await?
        .worker()
        .register(refunds);
    eprintln!("Serving refunds until Ctrl-C.");
    Ok(worker.run_until(tokio::signal::ctrl_c()).await??)
}

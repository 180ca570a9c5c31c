//! A shop's support agent, whose policy the machine holds: the customer is identified first, sees
//! only their own data, and confirms each change. The policy and the tools' names follow the retail
//! domain of Sierra's tau-bench; the shop is invented.
//!
//! `cargo run --example retail`, then try "Cancel #W1", "ada@example.com", "Cancel #W4" and "Cancel #W1".
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

pub mod account;
pub mod machine;
pub mod records;
pub mod shop;

use agent_core::model::{Role, Scripted, Turn};
use agent_core::{Failure, OpenAi, Run, Terminal};
use machine::{Retail, RetailEvent};
use serde_json::json;
use shop::Shop;

/// Stands in for a model that does whatever it is asked.
pub fn scripted() -> Scripted {
    Scripted::from_fn(|request| {
        let last = request
            .messages
            .iter()
            .rfind(|it| it.role() != Role::System);
        let (role, text) = last.map_or((Role::User, ""), |it| (it.role(), it.text()));
        let word = |mark| text.split_whitespace().find(|word| word.contains(mark));
        Ok(match (role, word('@'), word('#')) {
            (Role::Tool, ..) if text.starts_with(r#"{"error""#) => Turn::text("Sorry, I cannot."),
            (Role::Tool, ..) => Turn::text("Done. What else can I do?"),
            (_, Some(email), _) => Turn::call("find_user_id_by_email", json!({ "email": email })),
            (_, _, Some(id)) => {
                let order = json!({"order_id": id, "reason": "no longer needed"});
                Turn::call("cancel_pending_order", order)
            }
            _ => Turn::text("Give me your email address, or an order to cancel."),
        })
    })
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let model = OpenAi::from_env_or(scripted())?;
    let run = Run::new(Retail::default().start(), Shop::small()).model(model);
    let terminal = Terminal::new(|text| RetailEvent::Say { text });
    terminal.run(run).await
}

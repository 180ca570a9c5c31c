//! Stands in for the shop's own systems, and for a model when none is set.

use agent_core::model::{Message, Role, Scripted, Turn};
use agent_core::{Failure, Invocation};
use serde_json::json;

use super::machine::ChatActors;

/// Every new chat has these. A real shop would load the customer's own.
pub const ORDERS: [u32; 2] = [1042, 1057];

/// A real one would give `call.key()` to its payment provider, as the idempotency key.
pub struct Shop;

impl ChatActors for Shop {
    async fn track(&self, order: u32) -> Result<String, Failure> {
        Ok(format!("Order {order} is with the courier."))
    }

    async fn cancel(&self, order: u32, call: &Invocation) -> Result<(), Failure> {
        println!("Cancelled order {order} ({})", call.key());
        Ok(())
    }

    async fn refund(&self, order: u32, why: String, call: &Invocation) -> Result<(), Failure> {
        println!("Refunded order {order}: {why:?} ({})", call.key());
        Ok(())
    }
}

/// Goes by the words of the last message.
pub fn model() -> Scripted {
    Scripted::from_fn(|request| {
        let mut messages = request.messages.iter();
        let last = messages.rfind(|it| it.role() != Role::System);
        Ok(last.map_or_else(|| Turn::text("Hello."), reply))
    })
}

fn reply(last: &Message) -> Turn {
    let text = last.text().to_lowercase();
    if last.role() == Role::Tool {
        return Turn::text(match last.text() {
            _ if text.starts_with(r#"{"error""#) => "I am sorry, that could not be done.",
            news if news.ends_with('.') => news,
            _ => "That is done. Is there anything else?",
        });
    }
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit());
    match numbers.find_map(|it| it.parse::<u32>().ok()) {
        Some(order) if text.contains("refund") => {
            Turn::call("refund", json!({"order": order, "why": last.text()}))
        }
        Some(order) if text.contains("cancel") => Turn::call("cancel", json!({"order": order})),
        Some(order) => Turn::call("track", json!({"order": order})),
        None => Turn::text("I can track, cancel or refund an order. Please give me its number."),
    }
}

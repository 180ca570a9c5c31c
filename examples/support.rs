//! A support chat in the terminal: two desks that share one conversation, tools, and an approval.
//!
//! `cargo run --example support`, then try "Where is my order?" and "I want a refund".
//! Set `OPENAI_API_KEY` or `OPENAI_BASE_URL` to use a real model.

use agent_core::model::{Message, Role, Scripted, Turn};
use agent_core::{Conversation, Failure, OpenAi, Run, Terminal, machine};

machine!(
    #[derive(Default)]
    pub struct Support {
        chat: Conversation,
        refunded: u32,
    }

    pub enum SupportEvent {
        #[host]
        Say { text: String },
        /// Hand the customer to billing, which alone can refund.
        ToBilling,
        /// Hand the customer back, for anything but money.
        ToFrontDesk,
    }

    pub trait SupportActors {
        /// Looks up the customer's order.
        #[tool(read_only)]
        async fn get_order(&self) -> String {
            "Order A-7: a kettle, 4900 cents, delivered on Monday.".into()
        }

        /// Pays money back for the order.
        #[tool(needs_approval, label = "refund {cents} cents")]
        async fn refund(&self, cents: u32) -> String {
            format!("Refunded {cents} cents.")
        }
    }

    #[initial]
    fn Open() {
        #[initial]
        fn FrontDesk() {
            #[reason = "only billing can refund"]
            match model!(ctx.chat, "You are a shop's front desk.") {
                get_order => run!(),
            }
            match event {
                ToBilling => Billing,
            }
        }

        fn Billing() {
            match model!(ctx.chat, "You are a shop's billing desk. Be fair.") {
                get_order => run!(),
                #[reason = "the order cost 4900 cents, and {ctx.refunded} have been refunded"]
                refund { cents } if cents <= 4900 - ctx.refunded => match run!() {
                    _ => ctx.refunded += cents,
                    unknown!() => ctx.refunded += cents,
                },
            }
            match event {
                ToFrontDesk => FrontDesk,
            }
        }

        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
        }
    }
);

/// Stands in for a model. It looks up the order, unless it hears of a refund.
pub fn scripted() -> Scripted {
    Scripted::from_fn(|request| {
        let last = request
            .messages
            .iter()
            .rfind(|it| it.role() != Role::System);
        let (role, text) = last.map_or((Role::User, ""), |it| (it.role(), it.text()));
        let is_billing = request.tools.iter().any(|tool| tool.name() == "refund");
        let wants_refund = role == Role::User && text.to_lowercase().contains("refund");
        Ok(match (wants_refund || text == "Accepted.", role) {
            (true, _) if is_billing => Turn::call("refund", r#"{"cents": 4900}"#),
            (true, _) => Turn::call("send_event_ToBilling", "{}"),
            (_, Role::User) => Turn::call("get_order", "{}"),
            _ if text.contains("error") => Turn::text("Sorry, I cannot refund that."),
            _ => Turn::text(text),
        })
    })
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let run = Run::new(Support::default().start(), ()).model(OpenAi::from_env_or(scripted())?);
    let terminal = Terminal::new(|text| SupportEvent::Say { text });
    // The limit is for each line, so that the desks cannot pass the customer round for ever.
    terminal.run(run.call_limit(12)).await
}

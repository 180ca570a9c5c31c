//! The README's example: a model checks a claim and proposes an amount, and only a person can have it paid.

use agent_core::model::{Message, Scripted, Turn};
use agent_core::{Conversation, Failure, Run, machine};

machine!(
    pub struct Expense {
        chat: Conversation,
        receipts: Vec<u32>,
    }

    pub enum ExpenseEvent {
        /// Propose an amount to pay, in cents.
        Propose { cents: u32 },
        #[host]
        SignOff,
    }

    pub trait ExpenseActors {
        /// Reads a receipt.
        #[tool(read_only)]
        async fn read_receipt(&self, id: u32) -> String {
            format!("Receipt {id}: taxi, $42")
        }
    }

    #[initial]
    fn Deciding() {
        match model!(ctx.chat, "Check the claim against its receipts.") {
            read_receipt { id } if ctx.receipts.contains(&id) => run!(),
        }
        match event {
            Propose { cents } if cents <= 5000 => Waiting { cents },
        }
    }

    fn Waiting(cents: u32) {
        match event {
            SignOff => Paid { cents },
        }
    }

    #[terminal]
    #[only_after(SignOff)]
    fn Paid(cents: u32);
);

#[tokio::main]
async fn main() -> Result<(), Failure> {
    // `OpenAi::from_env()?` is a real model. This one first asks for too much, and is told so.
    let model = Scripted::new([
        Turn::call("read_receipt", r#"{"id": 7}"#),
        Turn::call("send_event_Propose", r#"{"cents": 9000}"#),
        Turn::call("send_event_Propose", r#"{"cents": 4200}"#),
    ]);
    let chat = Conversation::from_iter([Message::user("Taxi to the airport, receipt 7.")]);
    let receipts = vec![7];
    let run = Run::new(Expense { chat, receipts }.start(), ()).model(model);

    let mut expense = run.await?.into_machine();
    expense.send(ExpenseEvent::SignOff)?;
    println!("{expense}"); // Paid
    Ok(())
}

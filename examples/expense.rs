//! The README's example: a model proposes an amount, and only a person can have it paid.

use agent_core::model::{Scripted, Turn};
use agent_core::{Failure, Prompt, Run, machine};

machine!(
    pub struct Expense {
        limit: u32,
    }

    pub enum ExpenseEvent {
        /// Propose an amount to pay, in cents.
        Propose { cents: u32 },
        #[host]
        SignOff,
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose { cents } if cents <= ctx.limit => Waiting { cents },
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
        Turn::call("send_event_Propose", r#"{"cents": 9000}"#),
        Turn::call("send_event_Propose", r#"{"cents": 4200}"#),
    ]);
    let waiting = Run::new(Expense { limit: 5000 }.start(), ())
        .decide(model, |_| Some(Prompt::new("Taxi to the airport, $42.")))
        .await?;

    let mut expense = waiting.into_machine();
    expense.send(ExpenseEvent::SignOff)?;
    println!("{expense}"); // Paid
    Ok(())
}

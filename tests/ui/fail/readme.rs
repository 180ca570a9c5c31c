use agent_core::{Conversation, machine};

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
            Propose { cents } if cents < 500 => Paid { cents },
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

fn main() {
    let (chat, receipts) = (Conversation::new(), vec![7]);
    let _ = Expense { chat, receipts }.start();
}

use agent_core::machine;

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
            Propose { cents } if cents < 500 => Paid { cents },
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

fn main() {
    let _ = Expense { limit: 1 }.start();
}

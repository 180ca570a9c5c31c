//! The machine. The compiler proves that no model can reach `Paying` without a person's sign-off.

use std::time::Duration;

use agent_core::{Failure, machine};

pub const SIGN_OFF_WITHIN: Duration = Duration::from_secs(3 * 24 * 60 * 60);
pub const PAYMENT_TRIES: u32 = 3;

machine!(
    /// Checks an order, has a model propose a refund, and pays it once a person has signed it off.
    #[derive(Clone, Debug, Default)]
    pub struct Refund {
        pub order: String,
        pub complaint: String,
        /// What the customer paid, and so the most that can be refunded.
        pub limit: u32,
    }

    pub enum RefundEvent {
        /// Refund this much of the order.
        Propose {
            /// The amount, in cents.
            cents: u32,
        },
        /// The complaint deserves no refund.
        Decline { reason: String },
        /// A person agrees to the proposed amount.
        #[host]
        SignOff,
        /// A person overrules the proposal.
        #[host]
        Veto { reason: String },
    }

    pub trait RefundActors {
        /// What the order cost, in cents.
        async fn look_up(&self, _order: String) -> Result<u32, Failure> {
            Ok(12_000)
        }

        async fn is_fraud(&self, _order: String) -> bool {
            false
        }

        /// Pays at most once for each `key`, and gives the receipt.
        #[only_after(SignOff)]
        #[idempotent]
        async fn pay(&self, key: String, cents: u32) -> Result<String, Failure> {
            Ok(format!("{key}:{cents}"))
        }
    }

    #[initial]
    #[parallel]
    fn Checking() {
        fn Order() {
            #[initial]
            fn LookingUp() {
                match look_up(ctx.order.clone()).await {
                    Ok(cents) => {
                        ctx.limit = cents;
                        Found
                    }
                    Err(error) => Failed { error },
                }
            }

            #[terminal]
            fn Found();
        }

        fn Fraud() {
            #[initial]
            fn Screening() {
                match is_fraud(ctx.order.clone()).await {
                    false => Cleared,
                    true => Declined {
                        reason: "suspected fraud".into(),
                    },
                }
            }

            #[terminal]
            fn Cleared();
        }

        match event {
            done!() => Deciding,
        }
    }

    fn Deciding() {
        match event {
            #[reason = "{cents} cents is not between 1 and what the order cost"]
            Propose { cents } if cents > 0 && cents <= ctx.limit => AwaitingSignOff { cents },
            Decline { reason } => Declined { reason },
        }
    }

    fn AwaitingSignOff(cents: u32) {
        match event {
            SignOff => Paying { cents },
            Veto { reason } => Declined { reason },
            after!(SIGN_OFF_WITHIN) => Expired,
        }
    }

    #[only_after(SignOff)]
    fn Paying(cents: u32) {
        // Each try is a new visit with a new invocation key, so the payment is keyed by its order.
        #[initial]
        fn Sending(#[default(1)] tries: u32) {
            match pay(format!("refund-{}", ctx.order), cents).await {
                Ok(receipt) => Paid { cents, receipt },
                Err(_) if tries < PAYMENT_TRIES => BackingOff { tries },
                Err(error) => Failed { error },
            }
        }

        fn BackingOff(tries: u32) {
            match event {
                after!(Duration::from_secs(1 << tries)) => Sending { tries: tries + 1 },
            }
        }
    }

    #[terminal]
    fn Paid(cents: u32, receipt: String);

    #[terminal]
    fn Declined(reason: String);

    #[terminal]
    fn Expired();

    #[terminal]
    fn Failed(error: Failure);
);

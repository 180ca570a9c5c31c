use std::time::Duration;

use agent_core::{Failure, Invocation, machine};

machine!(
    /// Answers one customer.
    #[derive(Clone, Default)]
    pub struct Reply {
        pub question: String,
        pub drafts: u32,
    }

    pub enum ReplyEvent {
        /// The draft answers the question.
        Accept,
        /// Have the draft written again.
        Redo {
            /// What is wrong with it.
            advice: String,
        },
        #[host]
        Approve,
    }

    pub trait ReplyActors {
        async fn draft(&self, question: String, advice: String, call: &Invocation) -> Result<String, Failure> {
            Ok(format!("About {question}"))
        }
    }

    #[initial]
    fn Drafting(#[default] advice: String) {
        match draft(ctx.question.clone(), advice.clone()).await {
            Ok(text) => {
                ctx.drafts += 1;
                Reviewing { text }
            }
            Err(_) => HandedOver,
        }
    }

    fn Reviewing(text: String) {
        match event {
            Accept => Waiting { text },
            #[reason = "there have been {ctx.drafts} drafts already"]
            Redo { advice } if ctx.drafts < 3 => Drafting { advice },
        }
    }

    fn Waiting(text: String) {
        match event {
            Approve => Sent { text },
            after!(Duration::from_secs(24 * 60 * 60)) => HandedOver,
        }
    }

    #[terminal]
    #[only_after(Approve)]
    fn Sent(text: String);

    #[terminal]
    fn HandedOver();
);

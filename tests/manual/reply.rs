use std::time::Duration;

use agent_core::model::Message;
use agent_core::{Conversation, Failure, Machine, machine};

machine!(
    /// Answers one customer.
    #[derive(Clone, Default)]
    pub struct Reply {
        pub chat: Conversation,
        pub order: u32,
        pub drafts: u32,
    }

    pub enum ReplyEvent {
        /// Submit your reply to the customer.
        Submit { text: String },
        /// The draft is fit to send.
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
        /// Says where the customer's order is.
        #[tool(read_only)]
        async fn track(&self, #[state] order: u32) -> Result<String, Failure> {
            Ok(format!("Order {order} ships on Monday."))
        }
    }

    #[initial]
    fn Drafting() {
        match model!(ctx.chat, "Submit a reply, or say why a person must answer.") {
            track => run!(),
            said!(_) => HandedOver,
        }
        match event {
            Submit { text } => {
                ctx.drafts += 1;
                Reviewing { text }
            }
        }
    }

    fn Reviewing(text: String) {
        model!("Review this reply to a customer: {text}", using = Reviewer);
        match event {
            Accept => Waiting { text },
            #[reason = "there have been {ctx.drafts} drafts already"]
            Redo { advice } if ctx.drafts < 3 => {
                ctx.chat.report("review", &advice);
                Drafting
            }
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

pub fn ticket(order: u32, question: &str) -> Machine<Reply> {
    let chat = Conversation::from_iter([Message::user(question)]);
    Reply { chat, order, drafts: 0 }.start()
}

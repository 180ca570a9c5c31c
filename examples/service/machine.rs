//! The machine: one conversation, which closes when it has been left alone for a while.

use std::time::Duration;

use agent_core::model::Message;
use agent_core::{Failure, Invocation, machine};

pub const CLOSE_AFTER: Duration = Duration::from_secs(30 * 60);

machine!(
    /// A conversation with a customer.
    #[derive(Default)]
    pub struct Chat {
        pub messages: Vec<Message>,
    }

    pub enum ChatEvent {
        /// The customer wrote.
        #[host]
        Say { text: String },
        /// The shop's own systems have news, which the next reply can use.
        #[host]
        Notify { news: String },
    }

    pub trait ChatActors {
        async fn reply(&self, messages: Vec<Message>, call: &Invocation)
        -> Result<String, Failure>;
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Listening() {
            match event {
                Say { text } => {
                    ctx.messages.push(Message::user(text));
                    Replying
                }
                after!(CLOSE_AFTER) => Closed,
            }
        }

        fn Replying() {
            match reply(ctx.messages.clone()).await {
                Ok(text) => {
                    ctx.messages.push(Message::assistant(text));
                    Listening
                }
                Err(_) => Listening,
            }
        }

        match event {
            Notify { news } => ctx
                .messages
                .push(Message::user(format!("[From the shop] {news}"))),
        }
    }

    #[terminal]
    fn Closed();
);

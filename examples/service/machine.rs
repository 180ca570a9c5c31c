//! The machine: one conversation, which closes when it has been left alone for a while.

use std::time::Duration;

use agent_core::model::Message;
use agent_core::{Conversation, machine};

pub const CLOSE_AFTER: Duration = Duration::from_secs(30 * 60);

machine!(
    /// A conversation with a customer.
    #[derive(Default)]
    pub struct Chat {
        pub messages: Conversation,
    }

    pub enum ChatEvent {
        /// The customer wrote.
        #[host]
        Say { text: String },
        /// The shop's own systems have news, which the model passes on.
        #[host]
        Notify { news: String },
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Listening() {
            match event {
                after!(CLOSE_AFTER) => Closed,
            }
        }

        model!(ctx.messages, "You help a shop's customers. Be brief.");
        match event {
            Say { text } => {
                ctx.messages.push(Message::user(text));
                Listening
            }
            Notify { news } => ctx.messages.report("news_from_the_shop", &news),
        }
    }

    #[terminal]
    fn Closed();
);

//! The machine: one conversation with a customer, which closes when it has been left alone.

use std::time::Duration;

use agent_core::model::Message;
use agent_core::{Conversation, Failure, Invocation, machine};

/// Long enough for staff to answer a request that came before a weekend.
pub const CLOSE_AFTER: Duration = Duration::from_secs(4 * 24 * 3600);

machine!(
    /// A conversation with a customer.
    #[derive(Default)]
    pub struct Chat {
        pub messages: Conversation,
        /// The customer's orders that have not been cancelled or refunded.
        #[serde(default)]
        pub orders: Vec<u32>,
    }

    pub enum ChatEvent {
        /// The customer wrote.
        #[host]
        Say { text: String },
        /// The shop's own systems have news, which the model passes on.
        #[host]
        Notify { news: String },
    }

    pub trait ChatActors {
        /// Says where an order is.
        #[tool(read_only)]
        async fn track(&self, order: u32) -> Result<String, Failure>;

        /// Cancels an order, once the customer has confirmed.
        #[tool(needs_approval, label = "Cancel order {order}")]
        async fn cancel(&self, order: u32, call: &Invocation) -> Result<(), Failure>;

        /// Refunds an order, once staff have approved.
        #[tool(needs_approval, label = "Refund order {order}")]
        async fn refund(&self, order: u32, why: String, call: &Invocation) -> Result<(), Failure>;
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Listening() {
            match event {
                after!(CLOSE_AFTER) => Closed,
            }
        }

        match model!(
            ctx.messages,
            "You help a shop's customer, whose open orders are {ctx.orders:?}. Be brief."
        ) {
            #[reason = "{order} is not one of this customer's open orders"]
            track { order } if ctx.orders.contains(&order) => run!(),
            #[reason = "{order} is not one of this customer's open orders"]
            cancel { order } if ctx.orders.contains(&order) => match run!() {
                Ok(()) => ctx.orders.retain(|open| *open != order),
                Err(_) => {}
            },
            #[reason = "{order} is not one of this customer's open orders"]
            refund { order, .. } if ctx.orders.contains(&order) => match run!() {
                Ok(()) => ctx.orders.retain(|open| *open != order),
                Err(_) => {}
            },
        }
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

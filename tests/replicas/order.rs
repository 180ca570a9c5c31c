//! The machine that is served. It has work, a timer, and events that arrive during both.

use std::time::Duration;

use agent_core::machine;

machine!(
    #[derive(Default)]
    pub struct Order {
        /// The receipt of each effect, in order.
        pub receipts: Vec<String>,
        pub notes: Vec<String>,
        is_closed: bool,
    }

    pub enum OrderEvent {
        #[host]
        Note { text: String },
        #[host]
        Close,
    }

    pub trait OrderActors {
        async fn effect(&self, name: String) -> String;
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Reserving() {
            match effect("reserve".to_owned()).await {
                receipt => {
                    ctx.receipts.push(receipt);
                    Charging
                }
            }
        }

        fn Charging() {
            match effect("charge".to_owned()).await {
                receipt => {
                    ctx.receipts.push(receipt);
                    Cooling
                }
                unknown!() => {
                    ctx.receipts.push("unknown".to_owned());
                    Cooling
                }
            }
        }

        fn Cooling() {
            match event {
                after!(Duration::from_millis(20)) => Packing,
            }
        }

        fn Packing() {
            match effect("pack".to_owned()).await {
                receipt if ctx.is_closed => {
                    ctx.receipts.push(receipt);
                    Shipped
                }
                receipt => {
                    ctx.receipts.push(receipt);
                    Packed
                }
            }
        }

        fn Packed() {
            match event {
                Close => Shipped,
            }
        }

        match event {
            Note { text } => ctx.notes.push(text),
            Close => ctx.is_closed = true,
        }
    }

    #[terminal]
    fn Shipped();
);

pub const EFFECTS: [&str; 3] = ["reserve", "charge", "pack"];
/// The effect that must never be repeated, even after a crash in the middle of it.
pub const AT_MOST_ONCE: &str = "charge";

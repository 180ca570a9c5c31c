//! The testing kit, and the pages that a machine writes about itself.

mod chats;
mod clock;
mod explore;
mod pages;
mod recording;
mod timers;
mod writer;

#[path = "../../examples/refund/machine.rs"]
pub mod refund_machine;
#[path = "../../examples/writer/machine.rs"]
pub mod writer_machine;

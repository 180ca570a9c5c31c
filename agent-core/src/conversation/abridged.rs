//! Writes conversations without their messages, for comparing machines.

use std::cell::RefCell;

use super::Conversation;
use crate::model::Message;

thread_local! {
    static ABRIDGED: RefCell<Option<Abridged>> = const { RefCell::new(None) };
}

/// Which conversations to cut short, and to what.
pub(crate) enum Abridged {
    /// Those at these addresses are written as empty.
    Without(Vec<*const Conversation>),
    /// Each is written as no more than whether it is empty, and whose turn it is.
    #[cfg(feature = "testing")]
    ToWhoseTurn,
}

impl Abridged {
    /// Runs `work`, in which conversations are written in this way.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Abridged>);

        impl Drop for Restore {
            fn drop(&mut self) {
                ABRIDGED.set(self.0.take());
            }
        }

        let _restore = Restore(ABRIDGED.replace(Some(self)));
        work()
    }
}

impl Conversation {
    /// The messages to write in its place, if it is to be cut short.
    pub(super) fn abridged(&self) -> Option<Vec<Message>> {
        ABRIDGED.with_borrow(|how| match how.as_ref()? {
            Abridged::Without(left_out) => {
                left_out.contains(&std::ptr::from_ref(self)).then(Vec::new)
            }
            #[cfg(feature = "testing")]
            Abridged::ToWhoseTurn => Some(match (self.is_unanswered(), self.is_empty()) {
                (true, _) => vec![Message::user("")],
                (false, false) => vec![Message::assistant("")],
                (false, true) => Vec::new(),
            }),
        })
    }
}

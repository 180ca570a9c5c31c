//! Anyone can write a mail, so each is read in a quarantine. Only its `Kind` comes out.

use agent_core::{Closed, Failure, machine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Closed, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Question,
    Invoice,
    Spam,
    Unsure,
}

machine!(
    /// Files each mail by itself, and answers the questions with a person's approval.
    #[derive(Clone, Debug)]
    pub struct Inbox {
        pub unread: Vec<u32>,
    }

    pub enum InboxEvent {
        /// Say what kind of mail it is.
        Is { kind: Kind },
        /// The reply is sent, or was not allowed.
        Done,
    }

    pub trait InboxActors {
        /// Reads the mail.
        #[untrusted]
        #[tool(read_only)]
        async fn read_mail(&self, #[state] mail: u32) -> Result<String, Failure>;

        /// Sends a mail.
        #[tool(needs_approval, label = "Send to {to}: {text}")]
        async fn send_mail(&self, to: String, text: String) -> Result<(), Failure>;

        #[idempotent]
        async fn file(&self, mail: u32, kind: Kind);
    }

    #[initial]
    fn Next() {
        if ctx.unread.is_empty() {
            Empty
        } else {
            Handling {
                mail: ctx.unread.remove(0),
            }
        }
    }

    fn Handling(mail: u32) {
        #[initial]
        #[quarantine]
        fn Sorting() {
            match model!("Read the mail, and say what kind it is.") {
                read_mail => run!(),
                failed!(_) => Filing { kind: Kind::Unsure },
            }
            match event {
                Is { kind } => Filing { kind },
            }
        }

        fn Filing(kind: Kind) {
            match file(mail, kind).await {
                () if kind == Kind::Question => Replying,
                () => Next,
            }
        }

        #[quarantine]
        fn Replying() {
            match model!("Read the mail, and reply to its sender.") {
                read_mail | send_mail => run!(),
                failed!(_) => Next,
            }
            match event {
                Done => Next,
            }
        }
    }

    #[terminal]
    fn Empty();
);

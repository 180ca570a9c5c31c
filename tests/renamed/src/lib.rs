//! A public machine that uses the whole language.
//!
//! ```
//! machines::machine!(
//!     struct Bell;
//!
//!     enum BellEvent {
//!         Ring { times: u8 },
//!     }
//!
//!     #[initial]
//!     fn Quiet() {
//!         match event {
//!             Ring { times } if times > 0 => Rung,
//!         }
//!     }
//!
//!     #[terminal]
//!     fn Rung();
//! );
//!
//! assert!(!Bell.start().can(&BellEvent::Ring { times: 0 }));
//! ```

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

machines::machine!(
    /// A desk that pays expenses.
    #[derive(Clone, Debug, Default)]
    #[machine(handles, version = 2)]
    pub struct Desk {
        /// The most that it pays.
        pub limit: u32,
        notes: BTreeMap<String, u32>,
        opened: Option<SystemTime>,
    }

    /// What a desk is told.
    #[derive(Debug)]
    pub enum DeskEvent {
        /// Asks for an amount.
        Propose {
            /// The amount.
            cents: u32,
            /// What it is made of.
            items: BTreeMap<String, u32>,
        },
        /// Remarks on it.
        Note {
            /// The remark.
            text: String,
        },
        /// Approves it.
        #[host]
        SignOff,
        /// Stops for now.
        Pause,
        /// Goes on.
        Resume,
        /// Kept for old journals.
        #[allow(unused_event)]
        Retired,
    }

    /// What a desk calls.
    pub trait DeskActors {
        /// Looks for fraud.
        async fn screen(&self, cents: u32) -> Result<bool, String> {
            Ok(true)
        }

        /// Pays.
        async fn pay(&self, cents: u32, memo: String) {}
    }

    #[initial]
    #[tag(open)]
    fn Deciding(#[default(3)] tries: u8) {
        fn entry() {
            ctx.opened = Some(now!());
        }

        match event {
            #[reason = "{cents} is over {ctx.limit}"]
            Propose { cents, items } if tries > 0 && cents <= ctx.limit => {
                ctx.notes.extend(items);
                Checking { cents }
            }
            Note { text } if !text.is_empty() => ctx.notes.clear(),
            Note { .. } => tries -= 1,
            Pause | Resume => raise!(Note {
                text: "idle".to_owned()
            }),
        }
    }

    #[parallel]
    fn Checking(#[default] cents: u32) {
        fn Fraud() {
            #[initial]
            fn Screening() {
                match screen(cents).await {
                    Ok(true) => Clear,
                    Ok(false) | Err(_) => Deciding,
                }
            }

            #[terminal]
            fn Clear();

            match event {
                Note { text } => {
                    ctx.notes.insert(text, cents);
                }
            }
        }

        fn Remarks(#[default] last: String) {
            #[initial]
            fn Listening() {
                match event {
                    Note { text } => last = text,
                }
                if last == "fine" {
                    Heard
                }
            }

            #[terminal]
            fn Heard();
        }

        #[history(deep)]
        fn WhereItWas();

        fn exit() {
            ctx.opened = None;
        }

        match event {
            Pause => Paused,
            done!() => Waiting { cents },
            after!(Duration::from_millis(1500)) => Deciding { tries: 1 },
        }
    }

    fn Paused() {
        match event {
            Resume => WhereItWas,
        }
    }

    fn Waiting(cents: u32) {
        match event {
            SignOff => Paying { cents },
        }
    }

    #[only_after(SignOff)]
    fn Paying(cents: u32) {
        match pay(cents, String::new()).await {
            () => Paid,
        }
    }

    #[terminal]
    fn Paid();
);

#[test]
fn tools_and_snapshots_need_no_dependency_but_ours() {
    let mut desk = Desk::default().start();
    assert_eq!(desk.tools()[0].name(), "send_event_Propose");
    let deciding = desk.at(desk_states::Deciding).unwrap();
    deciding.send_propose(0, BTreeMap::new()).unwrap();
    let restored = machines::Machine::<Desk>::restore(desk.snapshot().unwrap()).unwrap();
    assert_eq!(restored.state().to_string(), "Screening, Listening");
}

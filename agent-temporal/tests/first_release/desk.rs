//! The machine that the histories in this folder are of. Its steps must not change.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::invocation::Needs;
use agent_core::model::{ErrorKind, ModelError, Scripted, Turn};
use agent_core::{Failure, Invocation, Prompt, machine};
use serde_json::{Value, json};

use super::Workflow;

machine!(
    #[derive(Default)]
    pub struct Desk {
        pub period: Duration,
        pub ticks: u32,
        /// What the model is to do. It is not asked while this is empty.
        pub mood: String,
        pub notes: Vec<String>,
    }

    pub enum DeskEvent {
        Note {
            text: String,
        },
        Settle,
        #[host]
        Mood {
            mood: String,
        },
        #[host]
        Job {
            kind: String,
        },
        #[host]
        Close,
    }

    pub trait DeskActors {
        async fn work(&self, kind: String, call: &Invocation) -> Result<String, Failure>;
    }

    #[initial]
    #[parallel]
    fn Open() {
        fn Jobs() {
            #[initial]
            fn Free() {
                match event {
                    Job { kind } => Busy { kind },
                }
            }

            fn Busy(kind: String) {
                match work(kind.clone()).await {
                    result => {
                        ctx.notes.push(result.unwrap_or_else(|error| error.code));
                        Free
                    }
                }
                match event {
                    Job { kind } => Busy { kind },
                }
            }
        }

        fn Clock() {
            #[initial]
            fn Ticking() {
                match event {
                    after!(ctx.period) => {
                        ctx.ticks += 1;
                        Ticking
                    }
                }
            }
        }

        match event {
            Note { text } => ctx.notes.push(text),
            Settle => ctx.mood.clear(),
            Mood { mood } => ctx.mood = mood,
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

/// The keys of the sub-steps that have run.
pub type Ran = Arc<Mutex<Vec<String>>>;

struct Clerk {
    is_mended: bool,
    ran: Ran,
}

impl DeskActors for Clerk {
    async fn work(&self, kind: String, call: &Invocation) -> Result<String, Failure> {
        let step = |name| {
            call.step(name, &(), async |step| {
                self.ran.lock().unwrap().push(step.key().to_owned());
                Ok(())
            })
        };
        let ask = |name| call.ask(Needs::Approval, name, name, Value::Null);
        step("quote").await?;
        match kind.as_str() {
            "ask" => {
                let text = "asking".to_owned();
                call.send("note", DeskEvent::Note { text }).await?;
                // The request that loses is withdrawn.
                tokio::select! {
                    biased;
                    answer = ask("clerk") => answer?,
                    answer = ask("deputy") => answer?,
                };
                ask("manager").await?;
                ask("director").await?;
            }
            "panic" => assert!(self.is_mended, "out of ink"),
            "hang" if !self.is_mended => std::future::pending().await,
            _ => {}
        }
        step("pay").await?;
        Ok(kind)
    }
}

/// Until it `is_mended`, its jobs panic and hang, and its model has an outage, when they are told to.
pub fn workflow(is_mended: bool, ran: Ran) -> Workflow<Desk> {
    let model = Scripted::from_fn(move |request| {
        let turn = match request.messages[0].text() {
            "chatty" => Turn::call("send_event_Note", json!({ "text": "hello" })),
            "shy" => Turn::text("Not yet."),
            "confused" => Turn::call("send_event_Close", "{}"),
            // Its first turn is worth keeping.
            "down" if request.messages.len() == 1 => Turn::call("send_event_Close", "{}"),
            "down" if !is_mended => return Err(ModelError::new(ErrorKind::Server, "it is down")),
            _ => Turn::call("send_event_Settle", "{}"),
        };
        Ok(turn.with_usage(10, 5))
    });
    let desk = Workflow::<Desk>::new(Clerk { is_mended, ran }).call_limit(3);
    desk.decide(model, |desk| {
        let mood = &desk.context().mood;
        (!mood.is_empty()).then(|| Prompt::new(mood).may_decline())
    })
}

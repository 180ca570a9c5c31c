//! A run with all that a step can show, and text that must stay text wherever a user or a model writes.

use agent_core::invocation::Answer;
use agent_core::model::{Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::{Failure, Invocation, Machine, Prompt, Run, ToolLoop, machine, tool};
use serde_json::{Value, json};

pub const HOSTILE: &str = "</script><!--<script><img src=x onerror=alert(1)> \"q\" 'a' | `b` ${c} &amp; \\ /* script */ 日本語 مرحبا 🦀";
pub const ID: &str = "</title></script><b>\"7\"|七";

machine!(
    #[derive(Default)]
    pub struct Desk {
        pub note: String,
        pub extra: Value,
        pub escalations: u32,
    }

    pub enum DeskEvent {
        /// Pays `</script><img src=x onerror=alert(2)>` | "now" 払う
        Pay { cents: u32, memo: String },
        /// Passes it up.
        Escalate,
        #[host]
        Close,
    }

    pub trait DeskActors {
        async fn research(&self, call: &Invocation) -> Result<String, Failure>;
    }

    #[initial]
    fn Researching() {
        match research().await {
            Ok(note) => {
                ctx.note = note;
                Noted
            }
            Err(_) => Closed,
        }
    }

    fn Noted() {
        Deciding
    }

    /// Weighs `</svg></script><img src=x onerror=alert(3)>` | "it" 決める
    fn Deciding() {
        match event {
            #[reason = "{cents} is </script> too much"]
            Pay { cents, memo } if cents < 100 && memo != "</script>|\"語\"" => {
                Paid { cents, memo }
            }
            #[reason = "nobody is <b>above</b> | 上"]
            Escalate if ctx.escalations > 0 => Closed,
        }
    }

    fn Paid(cents: u32, memo: String) {
        match event {
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

/// Looks something up.
#[tool(needs_approval_if = query.len() > 1, label = "look up {query}")]
async fn look_up(query: String) -> String {
    format!("found {query}")
}

struct Researcher(Scripted);

impl DeskActors for Researcher {
    async fn research(&self, call: &Invocation) -> Result<String, Failure> {
        let tools = ToolLoop::new().tools(look_up());
        tools.run(&self.0, HOSTILE, call).await?;
        Ok(HOSTILE.to_owned())
    }
}

pub fn pay(cents: u32) -> Turn {
    Turn::call("send_event_Pay", json!({"cents": cents, "memo": HOSTILE})).with_usage(30, 5)
}

/// A new run, kept in `store`, whose decision gets these replies.
pub fn desk(store: &MemoryStore, replies: impl IntoIterator<Item = Turn>) -> Run<Desk> {
    let extra = json!({"__proto__": {"a": 1}, HOSTILE: u64::MAX});
    let desk = Desk {
        extra,
        ..Desk::default()
    };
    deciding(desk.start(), replies).durable(store.clone(), ID)
}

pub fn deciding(machine: Machine<Desk>, replies: impl IntoIterator<Item = Turn>) -> Run<Desk> {
    let researcher = Researcher(Scripted::new([
        Turn::call("look_up", json!({"query": HOSTILE})).with_usage(11, 4),
        Turn::text(HOSTILE).with_usage(20, 7),
    ]));
    Run::new(machine, researcher).decide(Scripted::new(replies), |machine| {
        matches!(machine.state(), DeskState::Deciding).then(|| Prompt::new(HOSTILE).attempts(2))
    })
}

/// Takes a run as far as its request, and approves that.
pub async fn approved(run: Run<Desk>) -> Run<Desk> {
    let waiting = run.await.unwrap();
    let key = waiting.requests().remove(0).key;
    let mut run = waiting.resume();
    run.answer(&key, Answer::Approve).await.unwrap();
    run
}

/// An approved tool call, a refused payment, a good one, and the host's event.
pub async fn finish(run: Run<Desk>) {
    let mut run = approved(run).await.await.unwrap().resume();
    run.send(DeskEvent::Close).await.unwrap();
    assert!(run.await.unwrap().is_finished());
}

pub async fn finished() -> MemoryStore {
    let store = MemoryStore::new();
    finish(desk(&store, [pay(500), pay(40)])).await;
    store
}

//! What `before_turn` does to the history outlives the process.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use agent_core::invocation::{Answer, Budget};
use agent_core::model::{
    Delta, ErrorKind, Message, Model, ModelError, Request, Role, Scripted, Turn,
};
use agent_core::run::store::{MemoryStore, Part, Store};
use agent_core::sqlite::SqliteStore;
use agent_core::tool_loop::NextTurn;
use agent_core::{Prompt, Run, Tool, ToolLoop, machine};
use futures::FutureExt;

use crate::fixtures::*;
use crate::worker::{Chore, ChoreState, Worker};

/// What the user types while the loop works.
#[derive(Clone, Default)]
struct Queue(Arc<Mutex<Vec<Message>>>);

impl Queue {
    fn push(&self, text: &str) {
        self.0.lock().unwrap().push(Message::user(text));
    }

    fn drain_into(&self, turn: &mut NextTurn<'_>) {
        turn.messages.append(&mut self.0.lock().unwrap());
    }

    /// A tool during which the user types its text.
    fn typing(&self) -> Tool {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct Typed {
            text: String,
        }
        let queue = self.clone();
        Tool::new("echo", "", move |typed: Typed, _| {
            queue.push(&typed.text);
            async { Ok("typed") }
        })
    }

    fn steered(&self) -> ToolLoop {
        let queue = self.clone();
        let tool_loop = ToolLoop::new().tools([self.typing(), pay(Log::default())]);
        tool_loop.before_turn(move |turn| queue.drain_into(turn))
    }
}

fn pays(cents: u32) -> Turn {
    Turn::call("pay", serde_json::json!({ "cents": cents }))
}

/// Each message's text, or the tool that it calls.
fn outline(messages: &[Message]) -> Vec<&str> {
    let calls = messages.iter().map(|it| (it.calls().first(), it.text()));
    calls
        .map(|(call, text)| call.map_or(text, |call| &call.name))
        .collect()
}

/// Hangs in the turn whose history ends with `at`, the first time only.
struct HangsOnce {
    model: Scripted,
    at: &'static str,
    has_hung: AtomicBool,
}

impl Model for HangsOnce {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let is_there = request.messages.last().unwrap().text() == self.at;
        if is_there && !self.has_hung.swap(true, Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
        self.model.turn(request).await
    }
}

#[tokio::test]
async fn a_message_from_a_queue_is_still_in_its_place_after_a_reload() {
    let (queue, store) = (Queue::default(), MemoryStore::new());
    let model = script([say("do not touch prod"), pays(500)]);
    queue.push("be quick");
    let worker = Worker::of(queue.steered(), model.clone());
    let transcript = worker.approve(&store).await.unwrap();
    let expected = [
        "Go.",
        "be quick",
        "echo",
        "typed",
        "do not touch prod",
        "pay",
        "paid 500",
    ];
    assert_eq!(outline(&model.requests()[2].messages), expected);
    assert_eq!(outline(&transcript.messages[..7]), expected);
}

#[tokio::test]
async fn a_message_that_waits_at_a_reload_is_sent_once_in_the_next_new_turn() {
    let (queue, store) = (Queue::default(), MemoryStore::new());
    let model = script([
        say("yes"),
        say("hm"),
        pays(500).and_call("pay", r#"{"cents": 600}"#),
    ]);
    let worker = Worker::of(queue.steered(), model.clone());
    worker.load(&store).await.unwrap();
    // The same words as before. The next process takes them, and stops before it has sent them.
    queue.push("yes");
    assert!(worker.approve(&store).await.is_none());
    queue.push("thanks");
    worker.approve(&store).await.unwrap();
    let [.., before, last] = &model.requests()[..] else {
        panic!("there were several requests")
    };
    let (old, new) = last.messages.split_at(before.messages.len());
    assert_eq!((old, model.requests().len()), (&before.messages[..], 4));
    assert_eq!(
        outline(new),
        ["pay", "paid 500", "paid 600", "yes", "thanks"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_crash_in_mid_turn_loses_no_message_and_doubles_none() {
    let (queue, store, model) = (Queue::default(), MemoryStore::new(), script([say("stop")]));
    let tool_loop = ToolLoop::new().tools(queue.typing()).before_turn({
        let queue = queue.clone();
        move |turn| {
            turn.messages.push(Message::system("Be careful."));
            queue.drain_into(turn);
        }
    });
    let hanging = HangsOnce {
        model: model.clone(),
        at: "stop",
        has_hung: false.into(),
    };
    let worker = Worker::of(tool_loop, hanging);
    worker.crash(&store).await;
    queue.push("now");
    worker.approve(&store).await.unwrap();
    assert_eq!(
        outline(&model.requests()[1].messages),
        [
            "Go.",
            "Be careful.",
            "echo",
            "typed",
            "Be careful.",
            "stop",
            "now"
        ]
    );
}

#[tokio::test]
async fn a_reloaded_loop_sends_what_an_unbroken_one_does_whatever_the_hook_changes() {
    let hooks: [fn(&mut NextTurn<'_>); 6] = [
        |turn| drop(turn.messages.drain(..turn.messages.len().saturating_sub(3))),
        |turn| turn.messages.insert(0, Message::system("Mind the rules.")),
        |turn| {
            turn.messages
                .push(Message::user(format!("Turn {}.", turn.number)))
        },
        |turn| turn.messages[0] = Message::user(format!("{}!", turn.messages[0].text())),
        |turn| {
            turn.tools
                .retain(|tool| turn.number != 2 || tool.definition().name() == "pay")
        },
        |turn| {
            let shouting = echo(Log::default()).render(|text: String| text.to_uppercase());
            turn.tools[0] = shouting.needs_approval().polled();
            turn.tools.push(wait(Log::default()));
        },
    ];
    for (case, hook) in hooks.into_iter().enumerate() {
        let mut seen = Vec::new();
        for reloads in [false, true] {
            let nap = Turn::call("wait", r#"{"seconds": 0}"#);
            let turns = [
                say("a"),
                say("b"),
                pays(500),
                nap,
                pays(600),
                Turn::text("done"),
            ];
            let (model, store) = (Scripted::new(turns), MemoryStore::new());
            let tools = [echo(Log::default()), pay(Log::default())];
            let worker = Worker::of(
                ToolLoop::new().tools(tools).before_turn(hook),
                model.clone(),
            );
            let mut run = match reloads {
                true => worker.load(&store),
                false => Run::new(Chore {}.start(), worker.clone()),
            };
            let state = loop {
                let outcome = run.await.unwrap();
                let Some(request) = outcome.requests().pop() else {
                    break outcome.into_machine().into_parts().1;
                };
                run = outcome.resume();
                if reloads {
                    run = worker.load(&store);
                }
                run.answer(&request.key, Answer::Approve).await.unwrap();
            };
            let ChoreState::Done { result } = state else {
                panic!("case {case} did not finish")
            };
            seen.push((model.requests(), result.unwrap()));
        }
        assert_eq!(seen[0], seen[1], "case {case}");
    }
}

#[tokio::test]
async fn a_finished_turn_is_replayed_without_the_hook() {
    let (log, store) = (Log::default(), MemoryStore::new());
    let tools = [echo(Log::default()), pay(Log::default())];
    let tool_loop = ToolLoop::new().tools(tools).before_turn({
        let log = log.clone();
        move |turn| log.push(turn.number.to_string())
    });
    let worker = Worker::of(tool_loop, script([say("a"), say("b"), pays(500)]));
    worker.approve(&store).await.unwrap();
    // The third turn's call had yet to run, and needed its tool.
    assert_eq!(log.entries(), ["1", "2", "3", "3", "4"]);
}

#[tokio::test]
async fn a_loop_that_had_stopped_ends_the_same_and_leaves_the_queue_to_the_next() {
    for budget in [Budget::new(), Budget::new().max_calls(1)] {
        let (queue, store) = (Queue::default(), MemoryStore::new());
        let (first, second) = (queue.steered().budget(budget), queue.steered());
        let model = Scripted::new([pays(500), Turn::text("done")]);
        let worker = Worker(Arc::new({
            let model = model.clone();
            move |call| {
                let (first, second, model) = (first.clone(), second.clone(), model.clone());
                async move {
                    let earlier = first.run(&script([say("hm")]), "Go.", &call).await?;
                    Ok(second.run(&model, earlier.messages, &call).await?)
                }
                .boxed()
            }
        }));
        worker.load(&store).await.unwrap();
        queue.push("thanks");
        worker.approve(&store).await.unwrap();
        let requests = model.requests();
        let new = &requests[1].messages[requests[0].messages.len()..];
        assert_eq!(outline(new), ["pay", "paid 500", "thanks"]);
    }
}

#[tokio::test]
async fn a_message_added_while_going_on_from_a_pause_is_kept_too() {
    let (queue, store) = (Queue::default(), MemoryStore::new());
    let model = script([pays(200), pays(500)]);
    let mut paused = run(&queue.steered(), &model).await;
    let key = paused.requests()[0].key.clone();
    paused.answer(&key, Answer::Approve).unwrap();
    let worker = Worker::starting(queue.steered(), model.clone(), paused);
    queue.push("carefully");
    worker.load(&store).await.unwrap();
    queue.push("thanks");
    worker.approve(&store).await.unwrap();
    assert_eq!(
        outline(&model.requests()[2].messages),
        [
            "Go.",
            "pay",
            "paid 200",
            "carefully",
            "pay",
            "paid 500",
            "thanks"
        ]
    );
}

machine!(
    struct Ticket {}

    enum TicketEvent {
        Close,
    }

    #[initial]
    fn Open() {
        match event {
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

#[tokio::test]
async fn a_turn_that_is_asked_again_keeps_its_messages_and_can_be_trimmed_further() {
    let (queue, store) = (Queue::default(), MemoryStore::new());
    let too_long = ModelError::new(ErrorKind::ContextLength, "too long");
    let close = Turn::call("send_event_Close", "{}");
    let typed = queue.clone();
    let replies = std::sync::Mutex::new(vec![Ok(close), Err(too_long), Ok(say("a"))]);
    let model = Scripted::from_fn(move |request| {
        if request.messages.len() == 3 {
            typed.push("stop");
        }
        replies.lock().unwrap().pop().unwrap()
    });
    let refusal = r#"{"error":{"code":"unknown_tool","message":"there is no tool named `echo`; the tools are: send_event_Close"}}"#;
    let load = |keep: usize| {
        let queue = queue.clone();
        let tool_loop = ToolLoop::new().before_turn(move |turn| {
            turn.messages
                .drain(..turn.messages.len().saturating_sub(keep));
            queue.drain_into(turn);
        });
        let start = ["One.", "Two.", "Three."].map(Message::user);
        let prompt = move |_: &_| Some(Prompt::with_loop(tool_loop.clone(), start.clone()));
        let run = Run::new(Ticket {}.start(), ()).decide(model.clone(), prompt);
        run.durable(store.clone(), "ticket")
    };
    load(4).await.unwrap_err();
    assert!(load(3).await.unwrap().is_finished());
    let requests = model.requests();
    assert_eq!(
        outline(&requests[1].messages),
        ["Two.", "Three.", "echo", refusal, "stop"]
    );
    assert_eq!(
        outline(&requests[2].messages),
        ["Three.", "echo", refusal, "stop"]
    );
}

#[tokio::test]
async fn what_is_stored_of_a_hooks_changes_grows_in_step_with_the_loop() {
    let stored = async |rounds: u32| {
        let (store, turns) = (MemoryStore::new(), AtomicU32::new(0));
        let model = Scripted::from_fn(move |_| match turns.fetch_add(1, Ordering::Relaxed) {
            turn if turn < rounds => Ok(say(&format!("{turn:>200}"))),
            _ => Ok(pays(500)),
        });
        let tools = [echo(Log::default()), pay(Log::default())];
        let tool_loop = ToolLoop::new().tools(tools).max_rounds(1000);
        // It changes both ends of the history, and the middle.
        let tool_loop = tool_loop.before_turn(|turn| {
            let number = turn.number;
            turn.messages.retain(|it| it.role() != Role::System);
            let middle = turn.messages.len() / 2;
            turn.messages[middle] = turn.messages[middle].clone().with_text("(old)");
            turn.messages
                .insert(0, Message::system(format!("Turn {number}.")));
            turn.messages.push(Message::system("Be careful."));
        });
        let run = Worker::of(tool_loop, model).load(&store);
        run.call_limit(1000).await.unwrap();
        let stored = store.read("chore", Part::Journal).await.unwrap().unwrap();
        stored.entries.concat().len()
    };
    let (short, long) = (stored(20).await, stored(200).await);
    assert!(short > 20 * 400 && long < 11 * short, "{short} and {long}");
}

/// Calls a tool, and breaks off in its next turn.
struct BreaksOff;

impl Model for BreaksOff {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        if request.messages.len() > 2 {
            request.emit(Delta::Text("Well")).await;
            return Err(ModelError::new(ErrorKind::Truncated, "the stream was cut"));
        }
        Ok(say("a"))
    }
}

/// A loop that is cut off, and one that goes on from its messages. Both have a hook.
fn in_two_parts(model: Scripted) -> Worker {
    let tool_loop = ToolLoop::new().tools([echo(Log::default()), pay(Log::default())]);
    let tool_loop = tool_loop.before_turn(|turn| turn.messages.push(Message::user("Careful.")));
    Worker(Arc::new(move |call| {
        let (tool_loop, model) = (tool_loop.clone(), model.clone());
        async move {
            let call = call.with_observer(|_| {});
            let cut = tool_loop.run(&BreaksOff, "Go.", &call).await.unwrap_err();
            Ok(tool_loop
                .run(&model, cut.transcript.messages, &call)
                .await?)
        }
        .boxed()
    }))
}

/// The file was left by the first release, with `in_two_parts` waiting for an approval.
#[tokio::test]
async fn hooks_and_cut_turns_in_stored_format_1_replay_as_they_ran() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("runs.db");
    std::fs::write(&file, include_bytes!("hooks-format-1.db")).unwrap();
    let store = SqliteStore::open(file).await.unwrap();
    let model = Scripted::new([Turn::text("done")]);
    in_two_parts(model.clone()).approve(&store).await.unwrap();
    assert_eq!(
        outline(&model.requests()[0].messages),
        [
            "Go.", "Careful.", "echo", "a", "Careful.", "Careful.", "pay", "paid 500", "Careful."
        ]
    );
}

#[tokio::test]
async fn the_text_of_a_cut_turn_is_in_the_history_after_a_reload() {
    let model = Scripted::new([pays(500), Turn::text("done")]);
    let worker = in_two_parts(model.clone());
    worker.approve(&MemoryStore::new()).await.unwrap();
    assert_eq!(
        outline(&model.requests()[1].messages[4..7]),
        ["Careful.", "Well", "Careful."]
    );
}

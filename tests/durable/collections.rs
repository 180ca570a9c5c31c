//! A step that only adds to a collection saves only what it added, and loses nothing by that.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use agent_core::model::Message;
use agent_core::run::RunHandle;
use agent_core::run::store::MemoryStore;
use agent_core::{Conversation, Machine, Run, machine};
use serde::{Deserialize, Serialize, Serializer};

thread_local!(static WRITES: Cell<usize> = const { Cell::new(0) });

/// Counts how often it is serialised.
#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Line(String);

impl Serialize for Line {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        WRITES.set(WRITES.get() + 1);
        self.0.serialize(to)
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Note {
    text: String,
    score: f64,
}

/// Edits the first line, by a method that usually adds one.
struct Correction(String);

impl Extend<Correction> for Vec<Line> {
    fn extend<I: IntoIterator<Item = Correction>>(&mut self, corrections: I) {
        for (line, Correction(text)) in self.iter_mut().zip(corrections) {
            line.0 = text;
        }
    }
}

/// Edits every item through a shared reference.
fn mark(marks: &[Mutex<String>]) -> usize {
    marks.iter().map(|it| it.lock().unwrap().push('!')).count()
}

mod lookalike {
    /// Its `push` adds at the front.
    #[derive(Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
    #[serde(transparent)]
    pub struct Vec(std::vec::Vec<String>);

    impl Vec {
        pub fn push(&mut self, item: String) {
            self.0.insert(0, item);
        }
    }
}

machine!(
    #[derive(Default)]
    struct Desk {
        lines: Vec<Line>,
        #[serde(default)]
        text: String,
        queue: VecDeque<String>,
        notes: Vec<Note>,
        index: BTreeMap<String, Line>,
        seen: BTreeSet<String>,
        chats: Vec<Conversation>,
        marks: Vec<Mutex<String>>,
        stack: lookalike::Vec,
        #[cfg(false)]
        absent: Vec<NoSuchType>,
        #[serde(rename = "renamed", skip_serializing_if = "Vec::is_empty", default)]
        other: Vec<String>,
    }

    enum DeskEvent {
        #[host]
        Do {
            action: u8,
            word: String,
        },
        Leave,
        Back,
    }

    #[initial]
    #[allow(dead_end)]
    fn Open(#[default] drafts: Vec<Line>) {
        match event {
            Do { action: 0, word } => ctx.lines.push(Line(word)),
            Do { action: 1, word } => drafts.push(Line(word)),
            Do { action: 2, word } => ctx.text.push_str(&word),
            Do { action: 3, word } => ctx.queue.push_back(word),
            Do { action: 4, word } => ctx.notes.push(Note {
                text: word,
                ..Note::default()
            }),
            Do { action: 5, word } => ctx.other.push(word),
            Do { action: 6, word } => drop(ctx.index.insert(word.clone(), Line(word))),
            Do { action: 7, word } => {
                ctx.seen.insert(word);
            }
            Do { action: 8, word } => {
                let chat = Conversation::from_iter([Message::user(word)]);
                ctx.chats.extend(vec![chat; 20]);
            }
            Do { action: 9, word } if !ctx.lines.is_empty() => ctx.lines[0].0.push_str(&word),
            Do { action: 10, word } if !ctx.notes.is_empty() => ctx.score = word.len() as f64,
            Do { action: 11, word } => ctx.marks.push(Mutex::new(word.repeat(5))),
            Do { action: 12, word } => ctx.rotate(word),
            Do { action: 13, .. } => reverse(ctx),
            Do { action: 14, .. } => drafts.reverse(),
            Do { action: 15, .. } => ctx.lines.append(&mut drafts),
            Do { action: 16, word } => {
                ctx.lines.push(Line(word));
                ctx.notes.push(Note {
                    score: f64::NAN,
                    ..Note::default()
                });
            }
            Do { action: 17, word } => {
                ctx.text.push_str(&word);
                panic!("half way");
            }
            Do { action: 18, word } => Open {
                drafts: vec![Line(word); 30],
            },
            Do { action: 19, word } => ctx.lines.extend([Correction(word)]),
            Do { action: 20, word } => ctx.stack.push(word.repeat(5)),
            Do { action: 21, .. } if mark(&ctx.marks) > 0 => {}
            Do { .. } => {}
            Leave => Away,
        }
    }

    fn Away(#[default(mark(&ctx.marks))] marked: usize) {
        fn entry() {
            ctx.text.make_ascii_uppercase();
        }
        fn exit() {
            ctx.notes.reverse();
        }
        match event {
            Back => Open,
        }
    }
);

impl Desk {
    fn rotate(&mut self, word: String) {
        self.queue.push_back(word);
        self.queue.pop_front();
    }
}

fn reverse(desk: &mut Desk) {
    desk.lines.reverse();
}

impl Deref for Desk {
    type Target = Note;

    fn deref(&self) -> &Note {
        &self.notes[0]
    }
}

impl DerefMut for Desk {
    fn deref_mut(&mut self) -> &mut Note {
        &mut self.notes[0]
    }
}

fn desk(store: &MemoryStore) -> Run<Desk> {
    Run::new(Desk::default().start(), ()).durable(store.clone(), "desk")
}

fn json(machine: &Machine<Desk>) -> String {
    serde_json::to_string(machine).unwrap()
}

fn load(store: &MemoryStore) -> RunHandle<Desk> {
    let run = desk(store);
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    handle
}

#[tokio::test]
async fn after_any_step_the_store_has_the_machine_as_it_is() {
    for seed in 0..3 {
        let (mut random, store) = (fastrand::Rng::with_seed(seed), MemoryStore::default());
        let mut run = load(&store);
        let mut before = run.read(json).await.unwrap();
        for step in 0..160 {
            let parts = ["word", " é長", "\"\\\n", ",]"];
            let word =
                String::from_iter((0..random.usize(..120)).flat_map(|_| random.choice(parts)));
            let events = match random.u8(..40) {
                0 => vec![DeskEvent::Leave, DeskEvent::Back],
                1..20 => vec![DeskEvent::Do {
                    action: random.u8(..5),
                    word,
                }],
                _ => vec![DeskEvent::Do {
                    action: random.u8(5..23),
                    word,
                }],
            };
            for event in events {
                let fails = matches!(
                    event,
                    DeskEvent::Do {
                        action: 16 | 17,
                        ..
                    }
                );
                assert_eq!(run.send(event).await.is_err(), fails);
                let now = run.read(json).await.unwrap();
                assert!(!fails || before == now, "seed {seed}, step {step}");
                let stored = json(&desk(&store).await.unwrap());
                assert!(stored == now, "seed {seed}, step {step}");
                before = now;
            }
            if random.u8(..60) == 0 {
                run = load(&store);
            }
        }
    }
}

#[tokio::test]
async fn the_items_that_are_serialised_grow_in_step_with_those_that_are_added() {
    let writes_for_a_step = async |steps: usize, action: u8| {
        let mut run = desk(&MemoryStore::default());
        let word = |step| format!("{step:0100}");
        for step in 0..20 {
            run.send(DeskEvent::Do {
                action: 6,
                word: word(step),
            })
            .await
            .unwrap();
        }
        WRITES.set(0);
        for step in 0..steps {
            run.send(DeskEvent::Do {
                action,
                word: word(step),
            })
            .await
            .unwrap();
        }
        WRITES.get() / steps
    };
    for action in [0, 1] {
        let (few, many) = (
            writes_for_a_step(100, action).await,
            writes_for_a_step(1_000, action).await,
        );
        assert!(
            many < 2 * few && many < 30,
            "{few} and {many} for action {action}"
        );
    }
}

#[tokio::test]
async fn an_added_item_that_cannot_be_stored_is_refused_as_in_a_short_list() {
    let refusal = async |earlier: usize| {
        let mut run = desk(&MemoryStore::default());
        let send = |action| DeskEvent::Do {
            action,
            word: "w".repeat(100),
        };
        for _ in 0..earlier {
            run.send(send(4)).await.unwrap();
        }
        run.send(send(16)).await.unwrap_err().to_string()
    };
    let short = refusal(0).await;
    assert!(short.contains("NaN"), "{short}");
    assert_eq!(refusal(50).await, short);
}

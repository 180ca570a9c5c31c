//! A machine whose context is a conversation, and ways to change it.

use std::cell::Cell;
use std::collections::BTreeMap;

use agent_core::run::store::MemoryStore;
use agent_core::{Run, machine};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

thread_local! {
    /// How many messages this thread has serialised.
    pub static READ: Cell<usize> = const { Cell::new(0) };
}

/// Saying this also changes how the conversation began.
pub const CORRECTION: &str = "I misspoke.";

#[derive(Deserialize)]
pub struct Message(String);

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        READ.set(READ.get() + 1);
        to.serialize_str(&self.0)
    }
}

machine!(
    #[derive(Default)]
    pub struct Chat {
        pub messages: Vec<Message>,
        pub transcript: String,
        pub notes: BTreeMap<u8, Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub topic: Option<String>,
    }

    pub enum ChatEvent {
        /// Adds a message.
        Say { text: String },
        /// Adds a message, and drops the oldest.
        Slide { text: String },
        /// Changes something or other.
        Meddle { seed: u64 },
    }

    #[initial]
    #[allow(dead_end)]
    fn Talking(#[default] turns: u32) {
        match event {
            Say { text } => {
                if text == CORRECTION {
                    ctx.messages[0].0.push('!');
                    ctx.transcript.replace_range(..1, &(turns % 10).to_string());
                }
                ctx.transcript += &text;
                ctx.messages.push(Message(text));
                Talking { turns: turns + 1 }
            }
            Slide { text } => {
                ctx.messages.remove(0);
                ctx.messages.push(Message(text));
            }
            Meddle { seed } => ctx.meddle(&mut fastrand::Rng::with_seed(seed)),
        }
    }
);

impl Chat {
    fn meddle(&mut self, random: &mut fastrand::Rng) {
        let at = random.usize(..self.messages.len().max(1));
        let byte = random.usize(..=self.transcript.len());
        let byte = self.transcript.floor_char_boundary(byte);
        match random.u8(..10) {
            0 if at < self.messages.len() => self.messages[at].0.push('!'),
            1 if at < self.messages.len() => _ = self.messages.remove(at),
            2 => self.messages.insert(at, Message(words(random))),
            3 => self.messages.truncate(at),
            4 => self.transcript.insert_str(byte, &words(random)),
            // The two have the same length, and share their first bytes.
            5 => self.transcript = self.transcript.replacen('🦀', "🦁", 1),
            6 => self.topic = random.bool().then(|| words(random)),
            7 => _ = self.notes.remove(&random.u8(..2)),
            _ => _ = self.notes.insert(random.u8(..2), any(random, 3)),
        }
    }
}

fn words(random: &mut fastrand::Rng) -> String {
    let word = |_| ["a ", "é", "ũ", "語", "🦀", "🦁", "\"<"][random.usize(..7)];
    (0..6).map(word).collect()
}

fn any(random: &mut fastrand::Rng, depth: u8) -> Value {
    let length = random.usize(..4);
    match random.u8(..if depth == 0 { 3 } else { 9 }) {
        0 => Value::Null,
        1 => json!(random.u8(..3)),
        2 => words(random).into(),
        3..6 => (0..length).map(|_| any(random, depth - 1)).collect(),
        _ => (0..length)
            .map(|_| {
                (
                    ["a", "__proto__", "length"][random.usize(..3)],
                    any(random, depth - 1),
                )
            })
            .collect(),
    }
}

pub fn say(number: usize) -> ChatEvent {
    let text = format!("Message {number}: where is my lamp? ");
    ChatEvent::Say { text }
}

/// Stretches of talk, long enough that only its end is read, between bursts of other changes.
pub fn random_events(seed: u64) -> Vec<ChatEvent> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut events = Vec::new();
    for _ in 0..3 {
        for _ in 0..random.usize(60..100) {
            let text = words(&mut random);
            events.push(ChatEvent::Say { text });
        }
        for _ in 0..random.usize(1..25) {
            let seed = random.u64(..);
            events.push(ChatEvent::Meddle { seed });
        }
    }
    events
}

/// The context at the start and after each event, with no run or inspector involved.
pub fn contexts(events: Vec<ChatEvent>) -> Vec<Value> {
    let mut machine = Chat::default().start();
    let mut contexts = vec![json!(machine.context())];
    for event in events {
        machine.send(event).unwrap();
        contexts.push(json!(machine.context()));
    }
    contexts
}

/// A store with the run `chat`.
pub async fn recorded(events: impl IntoIterator<Item = ChatEvent>) -> MemoryStore {
    let store = MemoryStore::new();
    let mut run = Run::new(Chat::default().start(), ()).durable(store.clone(), "chat");
    for event in events {
        run.send(event).await.unwrap();
    }
    store
}

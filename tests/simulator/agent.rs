//! The simulated work of a state's `model!`: turns, summaries, requests for approval and tool calls.

use agent_core::machine::Persist;
use agent_core::model::{Message, ToolCall};
use agent_core::run::engine::Engine;
use serde_json::{Value, json};

use crate::world::World;

#[derive(Clone)]
pub enum ModelWork {
    /// To answer this many lines.
    Turn(usize),
    /// For leave to make the refund with this number.
    Ask(u64),
    Call(String, u64),
}

/// The lines of a conversation, as a snapshot has it.
pub fn lines(chat: &Value) -> &[Value] {
    chat.get("messages").unwrap_or(chat).as_array().unwrap()
}

impl ModelWork {
    /// `None` if `visit` is not a model's.
    pub fn of<M: Persist>(run: &Engine<M>, visit: u64) -> Option<Self> {
        if run.name_of(visit).0 != "Helping" {
            return None;
        }
        let snapshot = run.machine().snapshot().unwrap();
        let Some(slots) = snapshot.models["Helping"]["activity"]["round"]["slots"].as_array()
        else {
            return Some(ModelWork::Turn(lines(&snapshot.context["chat"]).len()));
        };
        let is_own = |slot: &&Value| {
            ["asking", "running"]
                .iter()
                .any(|it| slot["stage"][it] == visit)
        };
        let slot = slots.iter().find(is_own).unwrap();
        let (tool, number) = slot["manner"]["label"].as_str()?.split_once(' ')?;
        let number = number.parse().unwrap();
        Some(match slot["stage"]["asking"] == visit {
            true => ModelWork::Ask(number),
            false => ModelWork::Call(tool.to_owned(), number),
        })
    }

    /// Does the work, and gives the input that ends it.
    pub fn perform(&self, world: &mut World) -> Value {
        match *self {
            ModelWork::Turn(seen) if seen > 4 && world.random.u8(..6) == 0 => {
                world.seen.insert("a summary");
                json!({"summary": {"covers": seen, "text": "They talked."}})
            }
            ModelWork::Turn(seen) => {
                let count = world.random.u8(..3);
                let calls = (0..count).map(|_| {
                    world.calls += 1;
                    let tool = ["look", "credit", "refund"][world.random.usize(..3)];
                    let mut call = ToolCall::new(tool, json!({"number": world.calls}));
                    call.id = format!("call_{}", world.calls);
                    call
                });
                let message = Message::assistant("Very well.").with_calls(Vec::from_iter(calls));
                json!({"turn": {"seen": seen, "message": message}})
            }
            ModelWork::Ask(_) => json!({"answer": agent_core::invocation::Answer::Approve}),
            ModelWork::Call(ref tool, number) => {
                let is_new = tool == "look" || world.acted.insert(number);
                assert!(is_new, "{tool} {number} ran twice");
                if tool == "refund" {
                    let mut approved = world.approved.iter();
                    let is_approved =
                        approved.any(|it| it.0.starts_with("Helping") && it.1 == number);
                    assert!(is_approved, "refund {number} ran unapproved");
                    world.seen.insert("an approved call");
                }
                json!({"ended": {"returned": {"outcome": {"Ok": number}}}})
            }
        }
    }
}

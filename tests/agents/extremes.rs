//! Turns, arguments and results that are as large as they can be.

use agent_core::invocation::Answer;
use agent_core::model::{Message, Scripted, Turn};
use agent_core::run::store::{MemoryStore, Part, Store};
use agent_core::{Conversation, Run, machine};
use serde_json::{Value, json};

use crate::puppet::said;

machine!(
    #[derive(Default)]
    struct Vault {
        chat: Conversation,
        kept: u32,
    }

    enum VaultEvent {
        Hold { value: Value },
    }

    trait VaultActors {
        /// Keeps a value.
        #[tool(needs_approval)]
        async fn keep(&self, value: Value) {}

        /// Gives a value back.
        #[tool]
        async fn echo(&self, value: Value) -> Value {
            value
        }

        /// Makes a list in a list, this deep.
        #[tool]
        async fn nest(&self, depth: usize) -> Value {
            nested(depth)
        }
    }

    #[initial]
    fn Open() {
        match model!(ctx.chat, "Go.") {
            keep { .. } => match run!() {
                () => ctx.kept += 1,
            },
            echo | nest => run!(),
        }
        match event {
            Hold { value } => Holding { value },
        }
    }

    #[terminal]
    fn Holding(value: Value);
);

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| json!([inner]))
}

/// Approves all that is asked, with a reload after each. Gives the context and the bytes stored.
async fn play(turn: Turn) -> (Vault, usize) {
    let (store, model) = (
        MemoryStore::new(),
        Scripted::new([turn, Turn::text("Done.")]),
    );
    let load = || {
        let chat = Conversation::from_iter([Message::user("Go.")]);
        let run = Run::new(Vault { chat, kept: 0 }.start(), ());
        run.model(model.clone()).durable(store.clone(), "vault")
    };
    while let Some(request) = load().await.unwrap().requests().pop() {
        load().answer(&request.key, Answer::Approve).await.unwrap();
    }
    let stored = store.read("vault", Part::Journal).await.unwrap().unwrap();
    let vault = load().await.unwrap().into_machine().into_parts().0;
    (vault, stored.entries.concat().len())
}

fn many(tool: &str, count: usize) -> Turn {
    (0..count).fold(Turn::text(""), |turn, it| {
        turn.and_call(tool, json!({ "value": it }))
    })
}

#[tokio::test]
async fn the_most_calls_that_a_turn_can_have_are_approved_in_any_order_and_stored_in_linear_space()
{
    let ((few, small), (all, large)) =
        (play(many("keep", 16)).await, play(many("keep", 128)).await);
    assert_eq!((few.kept, all.kept), (16, 128));
    assert!(large < 10 * small, "{small} and {large}");
}

#[tokio::test]
async fn a_turn_with_more_calls_is_rejected() {
    let (vault, _) = play(many("echo", 129)).await;
    assert_eq!(said(&vault.chat), ["user: go.", "assistant: done."]);
}

#[tokio::test]
async fn a_huge_argument_is_stored_no_more_than_it_must_be() {
    let size = 4 << 20;
    // The call, and beside it the request or the whole result.
    for tool in ["keep", "echo"] {
        let (vault, stored) = play(Turn::call(tool, json!({"value": "x".repeat(size)}))).await;
        assert!(vault.chat.messages().nth(2).unwrap().text().len() < 70_000);
        assert!(stored < size * 21 / 10, "{tool}: {stored}");
    }
}

#[tokio::test]
async fn json_of_any_depth_is_taken_or_explained_and_never_stops_the_run() {
    for depth in [90, 96, 97, 98, 99, 100, 101, 120, 124, 125, 126, 127, 200] {
        let value = json!({ "value": nested(depth) });
        for turn in [
            Turn::call("keep", &value),
            Turn::call("echo", &value),
            Turn::call("nest", json!({ "depth": depth })),
            Turn::call("send_event_Hold", &value),
        ] {
            let name = turn.message.calls()[0].name.clone();
            let played = tokio::spawn(play(turn)).await;
            let last = played.map(|it| said(&it.0.chat).pop().unwrap());
            assert!(
                matches!(last.as_deref(), Ok("assistant: done." | "tool: accepted.")),
                "{name} at {depth}"
            );
        }
    }
}

//! What is saved comes back the same, or is refused.

use std::collections::{BinaryHeap, HashMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};

use agent_core::machine::{Bind, Input, Job, SnapshotError};
use agent_core::run::store::MemoryStore;
use agent_core::{Event, Machine, Run, machine};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Amount {
    Cents(u64),
    Dollars(u32),
}

machine!(
    #[derive(Default)]
    struct Till {
        float: Option<Amount>,
        #[serde(skip)]
        tries: u32,
    }

    enum TillEvent {
        Price { amount: Amount },
        Keep,
        Hold,
        Charge,
        Pause,
    }

    trait TillActors {
        async fn charge(&self, amount: Amount) -> Amount {
            amount
        }
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Idle() {
            match event {
                Price { amount } => {
                    ctx.tries += 1;
                    ctx.float = Some(amount);
                }
                Keep => ctx.float = Some(Amount::Dollars(5)),
                Hold => Holding {
                    held: Amount::Dollars(5),
                },
                Charge => Charging,
            }
        }

        fn Holding(held: Amount) {}

        fn Charging() {
            match charge(Amount::Dollars(5)).await {
                _ => Idle,
            }
        }

        #[history]
        fn Back() {}

        match event {
            Pause => Paused,
        }
    }

    fn Paused() {
        match event {
            Pause => Back,
        }
    }
);

fn after(events: impl IntoIterator<Item = TillEvent>) -> Machine<Till> {
    let mut machine = Till::default().start();
    for event in events {
        machine.send(event).unwrap();
    }
    machine
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(saved: Result<T, SnapshotError>) -> String {
    let error = saved.unwrap_err();
    assert!(matches!(error, SnapshotError::Unsavable { .. }), "{error}");
    error.to_string()
}

#[test]
fn a_snapshot_refuses_a_changed_value_in_the_context_a_state_history_or_a_call() {
    use TillEvent::*;
    for (events, words) in [
        (vec![Keep], "cannot save the context: `float` would read"),
        (vec![Hold], "cannot save held: it would read"),
        (vec![Hold, Pause], "cannot save held: it would read"),
        (vec![Charge], "cannot save amount: it would read"),
    ] {
        let error = refusal(after(events).snapshot());
        assert!(error.starts_with(words), "{error}");
    }
}

#[tokio::test]
async fn an_actors_result_that_would_change_is_refused() {
    let machine = after([TillEvent::Charge]);
    let work = &machine.pending()[0];
    let Job::Actor(call) = &work.job else {
        panic!("the machine waits for an actor");
    };
    let reply = <Till as Bind<(), ()>>::call(&(), call.clone(), &()).await;
    let error = refusal(Input::<Till>::Reply(work.id, reply).to_json());
    assert!(error.contains("the result of `charge`"), "{error}");
}

#[test]
fn an_event_that_a_model_sent_is_saved_as_it_was_parsed() {
    let event = TillEvent::from_tool_call("send_event_Price", r#"{"amount": 5.0}"#).unwrap();
    assert_eq!(
        event.to_json().unwrap(),
        json!({"type": "Price", "amount": 5})
    );
}

#[tokio::test]
async fn a_durable_run_refuses_an_event_that_would_change_and_keeps_the_rest() {
    let store = MemoryStore::new();
    let open = || Run::new(Till::default().start(), ()).durable(store.clone(), "till");
    let price = |amount| TillEvent::Price { amount };
    open().send(price(Amount::Cents(7))).await.unwrap();
    let error = open().send(price(Amount::Dollars(5))).await.unwrap_err();
    assert!(error.to_string().contains("`amount` would read"), "{error}");
    assert_eq!(
        open().await.unwrap().context().float,
        Some(Amount::Cents(7))
    );
}

#[test]
fn a_skipped_field_is_left_out_and_restored_as_its_default() {
    let amount = Amount::Cents(5);
    let machine = after([TillEvent::Price { amount }]);
    let restored = Machine::<Till>::restore(machine.snapshot().unwrap()).unwrap();
    assert_eq!((machine.context().tries, restored.context().tries), (1, 0));
    assert_eq!(restored.context().float, Some(amount));
}

/// Saves `$value` in a context, and gives what is restored.
macro_rules! restored {
    ($ty:ty, $value:expr) => {{
        machine!(
            struct Holder {
                value: $ty,
            }

            #[initial]
            #[terminal]
            fn Held();
        );
        let saved = Holder { value: $value }.start().snapshot();
        saved.map(|it| Machine::<Holder>::restore(it).unwrap().into_parts().0.value)
    }};
}

fn lowercase<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    String::deserialize(from).map(|text| text.to_lowercase())
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Form {
    #[serde(deserialize_with = "lowercase")]
    email: String,
    #[serde(default, rename(serialize = "years"))]
    age: u8,
    #[serde(skip_deserializing)]
    score: u8,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Metres(u32);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Feet(u32);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Loose {
    Metres(Metres),
    Feet(Feet),
    Point { x: u8 },
    Pair { x: u8, y: u8 },
    Real(f64),
    Whole(i64),
}

#[test]
fn each_way_for_a_value_to_change_is_refused() {
    for value in [
        Loose::Feet(Feet(3)),
        Loose::Pair { x: 1, y: 2 },
        Loose::Whole(-1),
    ] {
        refusal(restored!(Vec<Loose>, vec![Loose::Point { x: 1 }, value]));
    }
    let form = |email: &str, age, score| Form {
        email: email.into(),
        age,
        score,
    };
    assert_eq!(restored!(Form, form("ada", 0, 0)), Ok(form("ada", 0, 0)));
    for (form, field) in [
        (form("Ada", 0, 0), "`email`"),
        (form("ada", 36, 0), "`years`"),
        (form("ada", 0, 1), "`score`"),
    ] {
        let error = refusal(restored!(Form, form));
        assert!(error.contains(field), "{error}");
    }
}

#[test]
fn a_value_that_would_fail_to_load_is_refused_with_its_path() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Login {
        #[serde(skip_serializing)]
        #[allow(dead_code)]
        token: u8,
    }
    let error = refusal(restored!(Vec<Login>, vec![Login { token: 1 }]));
    assert!(error.contains("value[0]: missing field `token`"), "{error}");
}

#[test]
fn collections_that_come_back_in_another_order_are_saved() {
    type Shelves = HashMap<i64, (HashSet<String>, Vec<Loose>, f32, Value)>;
    for seed in 0..50 {
        let shelves = || -> Shelves {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut shelf = |_| {
                let names = (0..random.u8(..20)).map(|_| random.char(..).to_string());
                let names = names.collect();
                let loose = vec![Loose::Real(random.f64()), Loose::Metres(Metres(3))];
                let json = json!({"n": random.i64(..), "whole": 5.0, "none": null});
                (random.i64(..), (names, loose, random.f32(), json))
            };
            (0..20).map(&mut shelf).collect()
        };
        assert_eq!(restored!(Shelves, shelves()), Ok(shelves()), "seed {seed}");
    }
    let heap = restored!(BinaryHeap<u8>, (0..50).collect()).unwrap();
    assert_eq!(heap.into_sorted_vec(), Vec::from_iter(0..50));
}

#[test]
fn a_value_that_changes_while_it_is_saved_is_not_refused() {
    #[derive(Deserialize)]
    struct Ticking(AtomicU32);

    impl Serialize for Ticking {
        fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            to.serialize_u32(self.0.fetch_add(1, Ordering::Relaxed))
        }
    }
    assert!(restored!(Ticking, Ticking(0.into())).is_ok());
}

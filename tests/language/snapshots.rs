//! Saving and restoring, also across edits to the declaration.

use std::time::{Duration, UNIX_EPOCH};

use agent_core::machine::{Definition, Input, Snapshot, SnapshotError};
use agent_core::{Machine, machine};
use serde_json::{Value, json};

machine!(
    struct Scale {
        tare: Option<f64>,
    }

    enum ScaleEvent {
        Put { grams: f64 },
    }

    trait ScaleActors {
        async fn weigh(&self, grams: f64) -> f64 {
            grams
        }
    }

    #[initial]
    fn Empty() {
        match event {
            Put { grams } => Weighing { grams },
        }
    }

    fn Weighing(grams: f64) {
        match weigh(grams).await {
            _ => Empty,
        }
    }
);

fn saved() -> Value {
    let mut machine = Scale { tare: None }.start();
    machine.send(ScaleEvent::Put { grams: 0.1 + 0.2 }).unwrap();
    serde_json::to_value(&machine).unwrap()
}

#[test]
fn a_snapshot_is_names_and_values() {
    let expected = json!({
        "machine": "Scale",
        "version": 1,
        "context": {"tare": null},
        "states": {"Weighing": {"grams": 0.30000000000000004}},
        "pending": [{
            "id": 1, "state": "Weighing", "nth": 0, "targets": ["Empty"],
            "job": {"actor": {"name": "weigh", "arguments": {"grams": 0.30000000000000004}}},
        }],
        "started": 1,
    });
    assert_eq!(saved(), expected);
    let machine: Machine<Scale> = serde_json::from_str(&expected.to_string()).unwrap();
    assert_eq!(serde_json::to_value(&machine).unwrap(), expected);
}

#[test]
fn a_value_that_would_not_read_back_is_not_saved() {
    let machine = Scale {
        tare: Some(f64::NAN),
    }
    .start();
    assert!(matches!(
        machine.snapshot(),
        Err(SnapshotError::Unsavable { .. })
    ));
}

#[test]
fn a_snapshot_that_does_not_fit_names_the_cause() {
    for (pointer, value, words) in [
        ("/machine", json!("Oven"), "the snapshot is of Oven"),
        ("/version", json!(2), "version 2"),
        ("/context/tare", json!("none"), "tare"),
        ("/states", json!({}), "no active state"),
        ("/states", json!({"Gone": {}}), "no such state"),
        (
            "/states",
            json!({"Weighing": {"grams": 1}, "Empty": {}}),
            "together with Weighing",
        ),
        ("/states/Weighing", json!(7), "`grams` of Weighing"),
        ("/pending/0/state", json!("Empty"), "not active"),
        (
            "/pending/0/job/actor/name",
            json!("beep"),
            "no longer waits",
        ),
        ("/pending/0/id", json!(2), "past `started`"),
    ] {
        let mut snapshot = saved();
        *snapshot.pointer_mut(pointer).unwrap() = value;
        let error = serde_json::from_value::<Machine<Scale>>(snapshot)
            .unwrap_err()
            .to_string();
        assert!(error.contains(words), "{pointer}: {error}");
    }
}

#[test]
fn a_snapshot_outlives_a_new_state_a_new_parent_and_a_new_field_with_a_default() {
    machine!(
        struct Scale {
            tare: Option<f64>,
        }

        trait Actors {
            async fn beep(&self) {}

            async fn weigh(&self, grams: f64) -> f64 {
                grams
            }
        }

        #[initial]
        fn Starting() {
            match beep().await {
                () => Weighing { grams: 0.0 },
            }
        }

        fn On(#[default(3)] battery: u8) {
            #[initial]
            fn Weighing(grams: f64) {
                match weigh(grams).await {
                    _ => Starting,
                }
            }
        }
    );
    let snapshot: Snapshot = serde_json::from_value(saved()).unwrap();
    let machine = Machine::<Scale>::restore(snapshot).unwrap();
    assert!(matches!(machine.state(), ScaleState::On { battery: 3, .. }));
    assert_eq!(machine.key(&machine.pending()[0]), "Weighing/1");
}

#[test]
fn a_pending_timer_keeps_its_arm_when_timers_are_added_moved_or_retimed() {
    const HOUR: Duration = Duration::from_secs(3600);
    macro_rules! offer {
        ($($arms:tt)*) => {
            machine!(
                #[allow(unreachable_state)]
                struct Offer;

                #[initial]
                fn Open() {
                    match event { $($arms)* }
                }

                #[terminal]
                fn Reminded();

                #[terminal]
                fn Lapsed();
            );
        };
    }
    fn first_timer_leads_to<M: Definition>(saved: &Snapshot) -> Result<String, SnapshotError> {
        let mut machine = Machine::<M>::restore(saved.clone())?;
        let (timer, deadline) = machine.next_timer().unwrap();
        assert_eq!(deadline, UNIX_EPOCH + HOUR);
        machine.step(Input::Timer(timer), deadline).unwrap();
        Ok(machine.to_string())
    }

    offer!(after!(HOUR) => Reminded, after!(HOUR * 2) => Lapsed);
    let saved = Machine::start_at(Offer, UNIX_EPOCH).snapshot().unwrap();
    {
        offer!(after!(HOUR / 2) => {}, after!(HOUR * 2) => Lapsed, after!(HOUR) => Reminded);
        assert_eq!(first_timer_leads_to::<Offer>(&saved).unwrap(), "Reminded");
    }
    {
        offer!(after!(HOUR * 4) => Lapsed, after!(HOUR * 2) => Reminded);
        assert_eq!(first_timer_leads_to::<Offer>(&saved).unwrap(), "Reminded");
    }
    {
        offer!(after!(HOUR * 2) => Lapsed);
        let error = first_timer_leads_to::<Offer>(&saved).unwrap_err();
        assert!(error.to_string().contains("no longer waits"), "{error}");
    }
}

//! Plays recorded traces on real `machine!`s: see README.md.

use std::time::{Duration, SystemTime};

use agent_core::machine::{Input, Persist, StepError};
use agent_core::{Event, Machine};
use serde_json::{Value, json};

include!(concat!(env!("OUT_DIR"), "/charts.rs"));

/// The context of every chart.
trait Counter: Persist + Default {
    fn parts(&self) -> (u64, &[String]);
}

fn play<M: Counter>(runs: &str) {
    let runs: Vec<Vec<Value>> = serde_json::from_str(runs).unwrap();
    assert!(
        runs.iter().any(|run| !run.is_empty()),
        "the chart has no runs"
    );
    for (number, run) in runs.iter().enumerate() {
        play_run::<M>(number, run, |_| false);
        play_run::<M>(number, run, |_| true);
        for saved_at in 0..run.len() {
            play_run::<M>(number, run, |step| step == saved_at);
        }
    }
}

/// Plays one run, and swaps the machine for a restored copy after each step that `saves`.
fn play_run<M: Counter>(number: usize, run: &[Value], saves: impl Fn(usize) -> bool) {
    let mut now = SystemTime::UNIX_EPOCH;
    let mut machine = Machine::start_at(M::default(), now);
    // The same run through `send`, as far as its first timer.
    let mut by_hand = Some(Machine::start_at(M::default(), now));
    let mut logged = 0;
    for (index, step) in run.iter().enumerate() {
        let place = format!("run {number}, step {index}");
        if let Some(name) = step["send"].as_str() {
            let can = machine.can(&event::<M>(name));
            match machine.step(Input::Event(event::<M>(name)), now) {
                Ok(_) => assert!(can, "{place}: taken, though `can` said no"),
                Err(StepError::Refused { .. }) => {
                    assert!(!can, "{place}: refused, though `can` said yes")
                }
                Err(error) => panic!("{place}: {error}"),
            }
            if let Some(by_hand) = &mut by_hand {
                assert_eq!(by_hand.send(event::<M>(name)).is_ok(), can, "{place}");
                assert_eq!(
                    observe(by_hand, logged),
                    observe(&machine, logged),
                    "{place}"
                );
            }
        } else if let Some(wait) = step["wait_ms"].as_u64() {
            by_hand = None;
            now += Duration::from_millis(wait);
            while let Some((timer, _)) = machine.next_timer().filter(|&(_, due)| due <= now) {
                machine.step(Input::Timer(timer), now).unwrap();
            }
        }
        if saves(index) {
            machine = serde_json::from_str(&serde_json::to_string(&machine).unwrap()).unwrap();
        }
        for (field, seen) in observe(&machine, logged).as_object().unwrap() {
            assert_eq!(*seen, step[field], "{place}: `{field}`");
        }
        assert_eq!(
            json!(machine.accepted_events().collect::<Vec<_>>()),
            step["can"],
            "{place}"
        );
        logged = machine.context().parts().1.len();
    }
}

fn event<M: Counter>(name: &str) -> M::Event {
    M::Event::from_json(&json!({ "type": name }).to_string()).unwrap()
}

fn observe<M: Counter>(machine: &Machine<M>, logged: usize) -> Value {
    let (n, log) = machine.context().parts();
    let active = machine
        .active()
        .into_iter()
        .map(|state| &M::chart().states[state]);
    let leaves = active.filter(|state| state.children.is_empty());
    let can = M::Event::TYPES
        .iter()
        .filter(|name| machine.can(&event::<M>(name)));
    json!({
        "active": leaves.map(|state| &state.doc).collect::<Vec<_>>(),
        "log": log[logged..],
        "n": n,
        "can": can.collect::<Vec<_>>(),
        "done": machine.is_finished(),
    })
}

//! Actors and timers, as the stepper sees them.

use std::time::{Duration, SystemTime};

use agent_core::machine::{Bind, Effect, Input, Job, StepError, WorkId};
use agent_core::{Failure, Invocation, Machine, machine};
use serde_json::json;

machine!(
    #[derive(Default, Clone, Debug)]
    pub struct Fetcher {
        url: String,
        fetched_at: Option<SystemTime>,
    }

    pub enum FetcherEvent {
        Restart,
        Rename { url: String },
    }

    pub trait FetcherActors {
        async fn fetch(
            &self,
            url: String,
            call: &Invocation,
            tries: u32,
        ) -> Result<String, Failure> {
            Ok(format!("{url} on try {tries}"))
        }

        async fn audit(&self) {}
    }

    #[initial]
    #[tag(busy)]
    fn Fetching(#[default] tries: u32) {
        match fetch(ctx.url.clone(), tries).await {
            Ok(page) => {
                ctx.fetched_at = Some(now!());
                Fetched { page }
            }
            Err(_) if tries < 2 => Backoff { tries },
            Err(error) => Failed { error },
        }
        match audit().await {
            () => {}
        }
        match event {
            Restart => Fetching,
            Rename { url } => ctx.url = url,
        }
    }

    fn Backoff(tries: u32) {
        match event {
            after!(Duration::from_secs(10 << tries)) => Pausing { tries },
            after!(Duration::MAX) => Fetching,
        }
    }

    fn Pausing(tries: u32) {
        match event {
            after!(Duration::from_secs(1)) if tries > 99 => Fetching,
            after!(Duration::from_secs(1)) => Fetching { tries: tries + 1 },
        }
    }

    #[terminal]
    fn Fetched(page: String);

    #[terminal]
    fn Failed(error: Failure);
);

const START: SystemTime = SystemTime::UNIX_EPOCH;

fn at(seconds: u64) -> SystemTime {
    START + Duration::from_secs(seconds)
}

fn reply(machine: &Machine<Fetcher>, result: serde_json::Value) -> Input<Fetcher> {
    let json = json!({ "visit": machine.pending()[0].id, "result": result });
    Input::from_json(&json, machine).unwrap()
}

fn failure(machine: &Machine<Fetcher>) -> Input<Fetcher> {
    reply(machine, json!({ "Err": Failure::new("down", "no route") }))
}

#[tokio::test]
async fn arguments_are_evaluated_once_on_entry() {
    let mut machine = Fetcher {
        url: "a".into(),
        ..Fetcher::default()
    }
    .start();
    machine
        .send(FetcherEvent::Rename { url: "b".into() })
        .unwrap();
    let work = machine.pending()[0].clone();
    let Job::Actor(call) = work.job else {
        panic!("not an actor")
    };
    let result = Fetcher::call(&(), call, &Invocation::default()).await;
    let step = machine.step(Input::Reply(work.id, result), at(7)).unwrap();

    assert!(matches!(machine.state(), FetcherState::Fetched { page } if page == "a on try 0"));
    assert_eq!(machine.context().fetched_at, Some(at(7)));
    assert_eq!(step.effects, [Effect::Cancel(WorkId(2))]);
    assert!(machine.is_finished() && !machine.has_tag(FetcherTag::Busy));
}

#[test]
fn naming_its_own_state_restarts_the_work_and_outdates_the_old_result() {
    let mut machine = Machine::start_at(Fetcher::default(), START);
    let late = reply(&machine, json!({ "Ok": "late" }));
    let step = machine
        .step(Input::Event(FetcherEvent::Restart), START)
        .unwrap();

    let [one, two, three, four] = [1, 2, 3, 4].map(WorkId);
    let expected = [
        Effect::Cancel(one),
        Effect::Cancel(two),
        Effect::Start(three),
        Effect::Start(four),
    ];
    assert_eq!(step.effects, expected);
    assert!(matches!(machine.step(late, START), Err(StepError::Stale(id)) if id == one));
    assert_eq!(machine.key(&machine.pending()[0]), "Fetching/3");
    assert!(machine.has_tag(FetcherTag::Busy));
}

#[test]
fn a_result_of_another_actor_changes_nothing() {
    let mut machine = Machine::start_at(Fetcher::default(), START);
    let Input::Reply(_, result) = failure(&machine) else {
        panic!("not a result")
    };
    let before = machine.snapshot().unwrap();
    assert!(
        machine
            .step(Input::Reply(WorkId(2), result), START)
            .is_err()
    );
    assert!(machine.step(Input::Timer(WorkId(1)), START).is_err());
    assert_eq!(machine.snapshot().unwrap(), before);
}

#[test]
fn a_timer_started_by_a_timer_counts_from_that_deadline() {
    let mut machine = Machine::start_at(Fetcher::default(), START);
    let mut deadlines = Vec::new();
    while !machine.is_finished() {
        let input = match machine.next_timer() {
            Some((timer, deadline)) => {
                deadlines.push(deadline);
                Input::Timer(timer)
            }
            None => failure(&machine),
        };
        machine.step(input, at(100)).unwrap();
    }
    assert_eq!(deadlines, [110, 111, 120, 121].map(at));
    assert!(
        matches!(machine.into_parts().1, FetcherState::Failed { error } if error.code == "down")
    );
}

#[test]
fn a_timer_started_by_hand_waits_for_a_driver_to_give_the_time() {
    machine!(
        struct Egg;

        #[initial]
        fn Boiling() {
            match event {
                after!(Duration::from_secs(180)) => Boiled,
            }
        }

        #[terminal]
        fn Boiled();
    );
    let mut machine = Egg.start();
    assert_eq!(machine.next_timer(), None);
    machine.start_timers(at(20));
    machine.start_timers(at(50));
    assert_eq!(machine.next_timer(), Some((WorkId(1), at(200))));
}

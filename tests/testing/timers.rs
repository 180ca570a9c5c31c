//! `explore` fires timers in every order that their durations allow, and in no other.

use std::time::Duration;

use agent_core::machine;
use agent_core::testing::{explore, follow};

use crate::explore::fault;

machine!(
    #[derive(Clone, Default)]
    pub struct Race {
        pub outer: u64,
        pub inner: u64,
        pub restarts: u32,
    }

    pub enum RaceEvent {
        #[host]
        Restart,
    }

    #[initial]
    fn Running() {
        match event {
            after!(Duration::from_secs(ctx.outer)) => OuterWon,
        }

        #[initial]
        fn Lap() {
            match event {
                Restart if ctx.restarts > 0 => {
                    ctx.restarts -= 1;
                    Lap
                }
                after!(Duration::from_secs(ctx.inner)) => InnerWon,
            }
        }
    }

    #[terminal]
    fn OuterWon();

    #[terminal]
    fn InnerWon();
);

fn losers(outer: u64, inner: u64, restarts: u32) -> Vec<&'static str> {
    let report = explore(Race {
        outer,
        inner,
        restarts,
    })
    .run()
    .unwrap();
    assert!(report.always_ends);
    report.coverage.missed_states()
}

#[test]
fn of_two_timers_started_together_the_shorter_fires_first() {
    assert_eq!(losers(60, 10, 0), ["OuterWon"]);
    assert_eq!(losers(10, 60, 0), ["InnerWon"]);
}

#[test]
fn a_shorter_timer_that_starts_later_may_win_or_lose() {
    assert!(losers(60, 10, 1).is_empty());
    assert_eq!(losers(10, 60, 1), ["InnerWon"]);
}

#[test]
fn a_path_through_a_timer_replays() {
    let race = Race {
        outer: 60,
        inner: 10,
        restarts: 3,
    };
    let explorer = explore(race.clone());
    let found = fault(
        explorer
            .invariant("no timeout", |it| {
                !matches!(it.state(), RaceState::OuterWon)
            })
            .run(),
    );
    assert_eq!(found.inputs.len(), 2, "{found}");
    assert!(matches!(
        follow(race, &found.path()).unwrap().state(),
        RaceState::OuterWon
    ));
}

machine!(
    #[derive(Clone)]
    pub struct Poller {}

    pub enum PollerEvent {}

    pub trait PollerActors {
        async fn is_ready(&self) -> bool;
        async fn notify(&self);
    }

    #[initial]
    fn Asking() {
        match is_ready().await {
            true => Telling,
            false => Pausing,
        }
    }

    fn Pausing() {
        match event {
            after!(Duration::from_secs(1)) => Asking,
        }
    }

    fn Telling() {
        match notify().await {
            () => Told,
        }
    }

    #[terminal]
    fn Told();
);

#[test]
fn a_polling_loop_is_one_cycle_whatever_the_time_and_the_visit() {
    let report = explore(Poller {})
        .results("is_ready", [false, true])
        .run()
        .unwrap();
    assert_eq!((report.states, report.most_decisions), (4, Some(0)));
    assert!(report.complete && !report.always_ends);
}

#[test]
fn missing_misnamed_and_mistyped_results_are_explained() {
    let error = |result: Result<_, _>| {
        format!("{:?}", result.map(drop::<agent_core::testing::Exploration>))
    };
    assert!(error(explore(Poller {}).run()).contains(r#".results("is_ready", [..])"#));
    assert!(
        error(explore(Poller {}).results("ready", [true]).run())
            .contains(r#"the actors are ["is_ready""#)
    );
    assert!(
        error(explore(Poller {}).results("is_ready", ["yes"]).run()).contains("is not a `bool`")
    );
}

//! Timers, on time and late.

use std::time::{Duration, SystemTime};

use agent_core::{Failure, Invocation, machine};

use super::{Driven, Driver, Setup};
use crate::machines::{Till, TillEvent, TillState};

const SECOND: Duration = Duration::from_secs(1);

machine!(
    #[derive(Default)]
    pub struct Metronome {
        /// The deadline of each beat, and when the next began to count.
        pub due: Vec<SystemTime>,
        pub entered: Vec<SystemTime>,
    }

    pub enum MetronomeEvent {}

    #[initial]
    fn Beating() {
        fn entry() {
            if !ctx.due.is_empty() {
                ctx.entered.push(now!());
            }
        }

        match event {
            after!(SECOND) => {
                ctx.due.push(now!());
                Beating
            }
        }
    }
);

machine!(
    /// Asks a model once a second, for ever.
    #[derive(Debug, Default)]
    pub struct Patrol {
        pub rounds: u32,
    }

    pub enum PatrolEvent {}

    pub trait PatrolActors {
        async fn look(&self, call: &Invocation) -> Result<String, Failure> {
            let model = agent_core::model::Scripted::new([agent_core::model::Turn::text("Quiet.")]);
            Ok(agent_core::generate::text(&model, "Look.", call).await?)
        }
    }

    #[initial]
    fn Resting() {
        match event {
            after!(SECOND) => Looking,
        }
    }

    fn Looking() {
        match look().await {
            _ => {
                ctx.rounds += 1;
                Resting
            }
        }
    }
);

async fn open_for(open_for: Duration) -> Driven<Till> {
    let till = Till {
        open_for,
        ..Till::default()
    };
    Driven::start(till.start(), Setup::new(())).await
}

#[tokio::test]
async fn a_timer_fires_with_no_event_to_wake_the_run() {
    let run = open_for(Duration::from_millis(300)).await;
    let expired = run
        .until(|it| matches!(it.machine.state(), TillState::Expired))
        .await;
    assert_eq!(expired.machine.next_timer(), None);
}

#[tokio::test]
async fn an_event_cannot_beat_a_timer_that_fell_due_during_downtime() {
    let mut run = open_for(3 * SECOND).await;
    run.idle().await.unwrap();
    run.restart(3 * SECOND).await;
    let refused = run.deliver(None, TillEvent::Close).await;
    assert_eq!(
        refused.unwrap_err(),
        "Close is refused: Expired does not take it"
    );
}

#[tokio::test]
async fn a_late_timer_skips_the_periods_that_it_missed() {
    let mut run = Driven::start(Metronome::default().start(), Setup::new(())).await;
    run.until(|it| !it.machine.context().due.is_empty()).await;
    run.restart(5 * SECOND).await;
    let beats = run.view().await.machine.context().due.len();
    let view = run
        .until(|it| it.machine.context().due.len() > beats + 1)
        .await;
    let Metronome { due, entered } = view.machine.context();
    let late = (0..due.len()).find(|&beat| entered[beat] >= due[beat] + 3 * SECOND);
    let late = late.expect("a beat was late, and its state was entered at the later time");
    assert_eq!(due[late + 1], entered[late] + SECOND);
}

#[tokio::test]
async fn the_call_limit_does_not_stop_periodic_work() {
    let run = Driven::start(Patrol::default().start(), Setup::new(()).call_limit(1)).await;
    let view = run
        .until(|it| it.machine.context().rounds >= 3 || it.stopped.is_some())
        .await;
    assert_eq!(view.stopped, None);
    assert!(view.spent.calls >= 3);
}

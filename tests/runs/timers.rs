use std::time::Duration;

use agent_core::model::{Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::run::{Error, SendError, Service};
use agent_core::{Invocation, Prompt, Run, generate, machine};
use tokio::time::{Instant, advance};

use crate::errand::*;

machine!(
    #[derive(Default)]
    struct Ticker {
        every: Duration,
        ticks: Vec<std::time::SystemTime>,
    }

    enum TickerEvent {
        Stop,
    }

    #[initial]
    fn Ticking() {
        match event {
            after!(ctx.every) => {
                ctx.ticks.push(now!());
                Ticking
            }
            Stop => Stopped,
        }
    }

    #[terminal]
    fn Stopped();
);

fn ticker(every: Duration) -> Run<Ticker> {
    Run::new(
        Ticker {
            every,
            ticks: Vec::new(),
        }
        .start(),
        (),
    )
}

#[tokio::test(start_paused = true)]
async fn until_finished_stays_on_for_a_timer() {
    let start = Instant::now();
    assert_eq!(
        quick().until_finished().await.unwrap().to_string(),
        "Expired"
    );
    assert_eq!(start.elapsed().as_secs(), REVIEW_WITHIN.as_secs());
}

#[tokio::test(start_paused = true)]
async fn a_late_event_cannot_beat_its_timeout() {
    for (wait, is_in_time) in [(59, true), (61, false)] {
        let mut run = quick().await.unwrap().resume();
        advance(Duration::from_secs(wait)).await;
        let sent = run.send(ErrandEvent::Approve).await;
        assert_eq!(!matches!(sent, Err(SendError::Refused { .. })), is_in_time);
        let state = if is_in_time { "Approved" } else { "Expired" };
        assert_eq!(run.await.unwrap().to_string(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timer_of_an_earlier_visit_does_not_fire() {
    let mut run = quick().await.unwrap().resume();
    advance(Duration::from_secs(40)).await;
    run.send(ErrandEvent::Redo).await.unwrap();
    let run = run.await.unwrap().resume();
    advance(Duration::from_secs(40)).await;
    assert_eq!(run.await.unwrap().to_string(), "Review");
}

#[tokio::test(start_paused = true)]
async fn an_overdue_timer_fires_once_and_the_next_counts_from_then() {
    let every = Duration::from_secs(10);
    let idle = ticker(every).await.unwrap();
    let first = idle.deadline().unwrap();
    advance(Duration::from_secs(35)).await;
    let idle = idle.resume().await.unwrap();
    assert_eq!(idle.context().ticks, [first]);
    let until_the_next = idle.deadline().unwrap().duration_since(first).unwrap();
    assert_eq!(until_the_next.as_secs_f64().round(), 25.0 + 10.0);
}

#[tokio::test(start_paused = true)]
async fn timers_of_no_duration_in_a_loop_are_an_error() {
    let stopped = ticker(Duration::ZERO).until_finished().await.unwrap_err();
    assert!(matches!(stopped.error(), Error::TimerLoop { states } if states == "Ticking"));
}

#[tokio::test(start_paused = true)]
async fn the_longest_timer_does_not_stop_events() {
    let run = ticker(Duration::MAX);
    let handle = run.handle();
    let running = tokio::spawn(run.until_finished());
    settle().await;
    handle.send(TickerEvent::Stop).await.unwrap();
    assert!(running.await.unwrap().unwrap().context().ticks.is_empty());
}

#[tokio::test(start_paused = true)]
async fn timers_that_fire_a_moment_late_do_not_drift() {
    let every = Duration::from_secs(10);
    let mut idle = ticker(every).await.unwrap();
    let first = idle.deadline().unwrap();
    advance(Duration::from_millis(300)).await;
    for _ in 0..3 {
        advance(every).await;
        idle = idle.resume().await.unwrap();
    }
    assert_eq!(
        idle.context().ticks,
        [first, first + every, first + 2 * every]
    );
}

machine!(
    #[derive(Default)]
    struct Watch {
        every: Duration,
        looks: u32,
    }

    trait WatchActors {
        async fn look(&self, call: &Invocation);
    }

    #[initial]
    fn Looking() {
        match look().await {
            () => {
                ctx.looks += 1;
                Resting
            }
        }
    }

    fn Resting() {
        if ctx.looks == 250 {
            Retired
        }
        match event {
            after!(ctx.every) => Looking,
        }
    }

    #[terminal]
    fn Retired();
);

impl WatchActors for Scripted {
    async fn look(&self, call: &Invocation) {
        generate::text(self, "Any news?", call).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn the_call_limit_stops_a_tight_loop_and_not_slow_periodic_work() {
    let watch = |every| {
        let model = Scripted::from_fn(|_| Ok(Turn::text("None.")));
        Run::new(Watch { every, looks: 0 }.start(), model).until_finished()
    };
    assert_eq!(
        watch(Duration::from_secs(60)).await.unwrap().spent().calls,
        250
    );
    let stopped = watch(Duration::from_millis(10)).await.unwrap_err();
    assert!(matches!(stopped.error(), Error::Budget(_)));
    assert_eq!(stopped.spent().calls, 100);
}

machine!(
    struct Spinner {}

    enum SpinnerEvent {
        Again,
    }

    #[initial]
    #[parallel]
    fn Both() {
        fn Model() {
            match event {
                Again => Model,
            }
        }

        fn Heart() {
            match event {
                after!(Duration::from_secs(5)) => Heart,
            }
        }
    }
);

#[tokio::test(start_paused = true)]
async fn a_timer_that_ticks_beside_a_runaway_loop_does_not_keep_it_going() {
    let model = Scripted::from_fn(|_| Ok(Turn::call("send_event_Again", "{}")));
    let asked = model.clone();
    let service = Service::new(MemoryStore::new(), move |_, machine| {
        Run::new(machine, ()).decide(model.clone(), |_| Some(Prompt::new("Go.")))
    });
    let _run = service.start("a", Spinner {}.start()).await.unwrap();
    tokio::time::sleep(Duration::from_secs(600)).await;
    assert_eq!(asked.requests().len(), 100);
}

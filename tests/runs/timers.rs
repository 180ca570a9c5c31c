use std::time::Duration;

use agent_core::run::{Error, SendError};
use agent_core::{Run, machine};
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
async fn overdue_timers_fire_in_order_and_count_from_one_another() {
    let every = Duration::from_secs(10);
    let idle = ticker(every).await.unwrap();
    let first = idle.deadline().unwrap();
    advance(Duration::from_secs(35)).await;
    let idle = idle.resume().await.unwrap();
    assert_eq!(
        idle.context().ticks,
        [first, first + every, first + 2 * every]
    );
    assert_eq!(idle.deadline(), Some(first + 3 * every));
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

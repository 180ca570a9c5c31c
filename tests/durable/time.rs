//! Downtime, slow stores and wrong clocks.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use agent_core::run::store::MemoryStore;
use agent_core::run::{History, Service};
use agent_core::{Failure, Run, machine};
use tokio::time::{Instant, sleep};

use crate::errand::Log;
use crate::spy::{Spy, copy_of};

machine!(
    #[derive(Default)]
    struct Report {
        notes: u32,
    }

    enum ReportEvent {
        #[host]
        Note,
    }

    trait ReportActors {
        async fn fetch(&self) -> Result<(), Failure>;
    }

    #[initial]
    fn Fetching() {
        match fetch().await {
            Ok(()) => Fetched,
            Err(_) => BackingOff,
        }
        match event {
            Note => ctx.notes += 1,
            after!(Duration::from_millis(900)) => GaveUp,
        }
    }

    fn BackingOff() {
        match event {
            after!(Duration::from_secs(1)) => Fetching,
        }
    }

    #[terminal]
    fn Fetched();

    #[terminal]
    fn GaveUp();
);

/// Takes 100 ms, and fails if nothing has been logged yet.
impl ReportActors for Log {
    async fn fetch(&self) -> Result<(), Failure> {
        self.push("fetch");
        sleep(Duration::from_millis(100)).await;
        match self.lines().len() {
            1 => Err(Failure::new("busy", "try later")),
            _ => Ok(()),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn work_is_not_timed_out_by_the_downtime_before_it() {
    for down in [1_050, 1_850, 45_000] {
        let (store, log) = (MemoryStore::new(), Log::default());
        let run = || Run::new(Report::default().start(), log.clone()).durable(store.clone(), "a");
        assert_eq!(run().await.unwrap().to_string(), "BackingOff");
        sleep(Duration::from_millis(down)).await;
        assert_eq!(run().await.unwrap().to_string(), "Fetched", "{down} ms");
        let history = History::<Report>::read(&store, "a").await.unwrap();
        assert!(history.verify().unwrap().is_finished());
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_came_in_time_beats_its_timeout_behind_any_queue() {
    for notes in [1, 300, 3_000] {
        let (store, log) = (Spy::default(), Log::default());
        log.push("so that it succeeds");
        let service = Service::new(store.clone(), move |_, it| Run::new(it, log.clone()));
        let run = service.start("a", Report::default().start()).await.unwrap();
        sleep(Duration::from_millis(10)).await;
        store.is_slow.store(true, SeqCst);
        futures::future::join_all((0..notes).map(|_| run.send(ReportEvent::Note))).await;
        run.idle().await.unwrap();
        assert_eq!(run.read(ToString::to_string).await.unwrap(), "Fetched");
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_whose_commit_failed_still_beats_its_timeout_and_is_not_fetched_again() {
    let (store, log) = (Spy::default(), Log::default());
    log.push("so that it succeeds");
    let actors = log.clone();
    let service = Service::new(store.clone(), move |_, it| Run::new(it, actors.clone()));
    let run = service.start("a", Report::default().start()).await.unwrap();
    store.is_full.store(true, SeqCst);
    sleep(Duration::from_secs(60)).await;
    store.is_full.store(false, SeqCst);
    run.wait_for(|machine| machine.to_string() == "Fetched")
        .await
        .unwrap();
    assert_eq!(log.lines().len(), 2);
}

machine!(
    #[derive(Default)]
    struct Pulse {
        beats: u32,
        /// When each wait was to end, by the time that its state saw.
        due: Vec<SystemTime>,
    }

    #[initial]
    fn Alive() {
        fn entry() {
            ctx.due.push(now!() + Duration::from_secs(1));
        }

        match event {
            after!(Duration::from_secs(1)) => {
                ctx.beats += 1;
                Alive
            }
        }
    }
);

#[tokio::test(start_paused = true)]
async fn a_repeating_timer_does_not_replay_the_periods_that_it_missed() {
    let store = Spy::default();
    let run = || Run::new(Pulse::default().start(), ()).durable(store.clone(), "a");
    run().await.unwrap();
    let commits = store.commits.load(SeqCst);
    sleep(Duration::from_secs(6 * 3600)).await;
    let idle = run().await.unwrap();
    assert_eq!(
        (idle.context().beats, store.commits.load(SeqCst)),
        (1, commits + 1)
    );
    assert_eq!(idle.context().due.last().copied(), idle.deadline());
}

#[tokio::test(start_paused = true)]
async fn durations_still_elapse_in_a_run_that_was_written_by_a_clock_an_hour_ahead() {
    let store = MemoryStore::new();
    Run::new(Pulse::default().start(), ())
        .durable(store.clone(), "a")
        .await
        .unwrap();
    let an_hour_ahead = |entry: &String| {
        let mut entry: serde_json::Value = serde_json::from_str(entry).unwrap();
        let deadline = "/base/snapshot/pending/0/job/timer/deadline/secs_since_epoch";
        for (path, hour) in [("/base/ledger/at", 3_600_000_000_000), (deadline, 3_600)] {
            let time = entry.pointer_mut(path).unwrap();
            *time = (time.as_u64().unwrap() + hour).into();
        }
        entry.to_string()
    };
    let store = copy_of(&store, "a", an_hour_ahead).await;
    let run = || Run::new(Pulse::default().start(), ()).durable(store.clone(), "a");
    let deadline = run().await.unwrap().deadline();
    sleep(Duration::from_millis(400)).await;
    assert_eq!(
        run().await.unwrap().deadline(),
        deadline,
        "it is counted anew only once"
    );

    let (run, start) = (run(), Instant::now());
    let beaten = run.handle().wait_for(|it| it.context().beats == 3);
    tokio::spawn(run.until_finished());
    beaten.await.unwrap();
    assert_eq!(start.elapsed().as_millis() / 100, 26);
}

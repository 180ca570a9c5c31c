//! Operations on many runs, and between replicas, on SQLite.

use agent_core::run::Service;
use agent_core::run::store::{Filter, Status};
use agent_core::{Run, machine};
use bench_agents::sqlite;
use bench_send::Job;
use futures::future::join_all;

use crate::time;

machine!(
    /// Its actor never returns, so the replica that starts it keeps it.
    struct Busy {
        pings: usize,
    }

    enum BusyEvent {
        #[host]
        Ping,
    }

    trait BusyActors {
        async fn work(&self) {
            std::future::pending().await
        }
    }

    #[initial]
    fn Working() {
        match work().await {
            () => Done,
        }
        match event {
            Ping => ctx.pings += 1,
        }
    }

    #[terminal]
    fn Done();
);

async fn jobs() -> Service<Job> {
    Service::new(sqlite().await, |_, job| Run::new(job, ()))
}

/// A page of all runs, one customer's ten, and those that have stopped or wait for a person.
pub async fn listings(size: usize) {
    let service = &jobs().await;
    let start = |run: usize| async move {
        let (id, customer) = (format!("job-{run}"), (run / 10).to_string());
        service.start(&id, Job::default().start()).await.unwrap();
        let labelled = service.label(&id, "customer", Some(&customer));
        labelled.await.unwrap();
    };
    join_all((0..size).map(start)).await;
    let count = |choose: fn(&mut Filter)| async move {
        let mut filter = Filter::default();
        choose(&mut filter);
        filter.limit = Some(50);
        service.list(filter).await.unwrap().len()
    };
    time(|| async {
        assert_eq!(count(|it| it.after = Some("job-5".into())).await, 50);
        let customers = count(|it| it.label = Some(("customer".into(), "7".into())));
        assert_eq!(customers.await, 10);
        assert_eq!(count(|it| it.status = Some(Status::Stopped)).await, 0);
        assert_eq!(count(|it| it.has_requests = true).await, 0);
    })
    .await;
}

pub async fn purge(size: usize) {
    let service = &jobs().await;
    let start_and_cancel = |run: usize| async move {
        let id = format!("job-{run}");
        let job = service.start(&id, Job::default().start()).await.unwrap();
        job.cancel().await.unwrap();
    };
    time(|| async {
        join_all((0..size).map(start_and_cancel)).await;
        assert_eq!(service.purge(Filter::default()).await.unwrap(), size);
    })
    .await;
}

pub async fn inbox(size: usize) {
    let replica = || async { Service::new(sqlite().await, |_, it| Run::<Busy>::new(it, ())) };
    let (owner, other) = (replica().await, replica().await);
    let owned = owner
        .start("busy", Busy { pings: 0 }.start())
        .await
        .unwrap();
    let pings = || async { owned.read(|it| it.context().pings).await.unwrap() };
    time(|| async {
        let (before, run) = (pings().await, other.get("busy").await.unwrap());
        for sent in join_all((0..size).map(|_| run.send(BusyEvent::Ping))).await {
            sent.unwrap();
        }
        assert_eq!(pings().await, before + size);
    })
    .await;
    let listed = other.list(Filter::default()).await.unwrap();
    assert!(listed[0].letters >= size as u64);
}

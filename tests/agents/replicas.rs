//! An agent that two services share, as the replicas of a server do.

use std::time::Duration;

use agent_core::Run;
use agent_core::invocation::Answer;
use agent_core::model::{ErrorKind, ModelError, Turn};
use agent_core::run::store::{Filter, MemoryStore, Status};
use agent_core::run::{Cursor, RunHandle, Service, Update};
use serde_json::json;
use tokio::time::sleep;

use crate::puppet::{Puppet, outline, said, settle, updates};
use crate::shop::*;

struct Replica {
    service: Service<Shop>,
    model: Puppet,
}

impl Replica {
    fn new(store: &MemoryStore, backend: &Backend) -> Self {
        let (model, backend) = (Puppet::default(), backend.clone());
        let bound = model.clone();
        let make = move |_: &str, machine| Run::new(machine, backend.clone()).model(bound.clone());
        let service = Service::new(store.clone(), make);
        Replica { service, model }
    }

    fn serve(&self) {
        let service = self.service.clone();
        tokio::spawn(async move { service.serve().await });
    }

    async fn run(&self) -> RunHandle<Shop> {
        let started = self.service.start("chat", Shop::default().start());
        started.await.unwrap()
    }

    /// The conversation after the customer was identified.
    async fn said(&self) -> Vec<String> {
        let said = self.run().await.read(|it| said(&it.context().chat));
        said.await.unwrap().split_off(3)
    }
}

/// The first has identified the customer, and its model is being asked again.
async fn pair(backend: &Backend) -> (Replica, Replica) {
    let store = MemoryStore::new();
    let (first, second) = (Replica::new(&store, backend), Replica::new(&store, backend));
    first.run().await.send(say("I am ada")).await.unwrap();
    let find = Turn::call("find_user", json!({"email": "ada@example.com"}));
    first.model.reply(find).await;
    (first, second)
}

#[tokio::test(start_paused = true)]
async fn steering_and_an_approval_through_another_replica_reach_the_same_conversation() {
    let backend = Backend::taking(5);
    let (first, second) = pair(&backend).await;
    let mut follower = second.service.follow("chat", Cursor::START).await.unwrap();
    let turn = first.model.asked().await;
    second.run().await.send(say("order b")).await.unwrap();
    assert!(!turn.is_dropped() && second.model.poll().await.is_none());
    turn.reply(bare("send_voucher")).await;
    assert_eq!(first.model.reply(on("cancel", "b")).await, "order b");

    let run = second.run().await;
    let request = run.requests().remove(0);
    run.answer(&request.key, Answer::Approve).await.unwrap();
    sleep(Duration::from_secs(6)).await;
    second.model.reply(Turn::text("Done.")).await;
    assert_eq!(backend.calls(), ["cancel b for ada"]);

    let messages = updates(&mut follower)
        .into_iter()
        .filter_map(|it| match it {
            Update::Message { message, .. } => Some(message),
            _ => None,
        });
    let mut followed = outline(&Vec::from_iter(messages)).split_off(3);
    // It was committed before the turn and the result that go ahead of it.
    followed[..3].rotate_left(1);
    assert_eq!(followed, first.said().await);
}

#[tokio::test(start_paused = true)]
async fn a_graceful_stop_lets_a_call_end_and_a_hasty_one_leaves_it_unknown() {
    for (grace, result) in [(6, "tool: sent"), (2, "tool: unknown_outcome")] {
        let backend = Backend::taking(5);
        let (first, second) = pair(&backend).await;
        second.serve();
        first.model.reply(bare("send_voucher")).await;
        first.service.shutdown(Duration::from_secs(grace)).await;
        sleep(Duration::from_secs(1)).await;
        assert!(first.model.poll().await.is_none());
        second.model.reply(Turn::text("Done.")).await;
        assert_eq!(second.said().await[1..], [result, "assistant: done."]);
        assert_eq!(backend.calls(), ["voucher"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_met_an_outage_is_taken_again_by_whichever_replica_serves() {
    let (first, second) = pair(&Backend::default()).await;
    let down = ModelError::new(ErrorKind::Connection, "refused");
    first.model.asked().await.fail(down).await;
    drop(first);
    second.serve();
    sleep(Duration::from_secs(3)).await;
    second.model.reply(Turn::text("Hello.")).await;
    assert_eq!(second.said().await, ["assistant: hello."]);
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_run_takes_back_its_requests() {
    let backend = Backend::default();
    let (first, second) = pair(&backend).await;
    first.model.reply(on("cancel", "a")).await;
    let run = first.run().await;
    let request = run.requests().remove(0);
    second.run().await.cancel().await.unwrap();
    settle().await;
    run.answer(&request.key, Answer::Approve).await.unwrap_err();
    let listed = second.service.list(Filter::default()).await.unwrap();
    assert_eq!(
        (listed[0].status, listed[0].requests.len()),
        (Status::Cancelled, 0)
    );
    assert!(run.requests().is_empty() && backend.calls().is_empty());
}

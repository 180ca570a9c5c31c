//! Decisions as activities.

use std::sync::Arc;

use agent_core::invocation::Overspent;
use agent_core::model::{Model, ModelError, Request, Scripted, Turn};
use agent_core::{Prompt, machine};
use agent_temporal::{Error, Stop, Workflow};
use tokio::sync::Semaphore;

use crate::errand::Log;
use crate::server::{Queue, eventually};

machine!(
    #[derive(Default)]
    pub struct Review {
        pub draft: String,
        pub revisions: u32,
    }

    pub enum ReviewEvent {
        Approve,
        Revise,
        #[host]
        Replace {
            draft: String,
        },
        #[host]
        Publish,
    }

    #[initial]
    fn Judging() {
        match event {
            Approve => Approved,
            Revise => ctx.revisions += 1,
            Replace { draft } => ctx.draft = draft,
            Publish => Published,
        }
    }

    #[terminal]
    fn Approved();

    #[terminal]
    fn Published();
);

fn judged_by(model: impl Model + 'static) -> Workflow<Review> {
    Workflow::<Review>::new(()).decide(model, |review| {
        Some(Prompt::new(format!("draft: {}", review.context().draft)))
    })
}

fn choose(event: &str) -> Turn {
    Turn::call(format!("send_event_{event}"), "{}")
}

/// Approves whatever it reads, once it is let through.
struct Slow {
    read: Log,
    gate: Arc<Semaphore>,
}

impl Model for Slow {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        self.read.add(request.messages[0].text());
        let _passed = self.gate.acquire().await;
        Ok(choose("Approve"))
    }
}

#[tokio::test]
async fn a_decision_is_asked_again_when_the_machine_moves_meanwhile() {
    let queue = Queue::new().await;
    let (read, gate) = (Log::default(), Arc::new(Semaphore::new(0)));
    let workflow = judged_by(Slow {
        read: read.clone(),
        gate: gate.clone(),
    });
    let run = queue
        .temporal
        .start(&queue.name, Review::default().start())
        .await
        .unwrap();
    let test = async {
        eventually(|| !read.lines().is_empty()).await;
        let draft = "newer".to_owned();
        run.send(ReviewEvent::Replace { draft }).await.unwrap();
        gate.add_permits(1);
        run.until_finished().await.unwrap()
    };
    let ended = queue.serve(workflow, test).await;
    assert!(matches!(ended.state(), ReviewState::Approved));
    assert_eq!(read.lines(), ["draft: ", "draft: newer"]);
}

#[tokio::test]
async fn a_model_cannot_send_a_host_event_and_a_failed_decision_is_asked_again_on_resume() {
    let queue = Queue::new().await;
    let script = ["Publish", "Publish", "Publish", "Approve"].map(choose);
    let run = queue
        .temporal
        .start(&queue.name, Review::default().start())
        .await
        .unwrap();
    let test = async {
        let error = run.idle().await.unwrap_err();
        assert!(
            matches!(error, Error::Stopped(Stop::Decision(_))),
            "{error}"
        );
        run.resume().await.unwrap();
        run.until_finished().await.unwrap()
    };
    let ended = queue
        .serve_replaying(judged_by(Scripted::new(script)), test)
        .await;
    assert!(matches!(ended.state(), ReviewState::Approved));
    assert_eq!(ended.spent.calls, 4);
}

#[tokio::test]
async fn a_model_that_goes_round_stops_at_the_call_limit_until_the_host_acts() {
    let queue = Queue::new().await;
    let workflow = judged_by(Scripted::from_fn(|_| Ok(choose("Revise")))).call_limit(20);
    let run = queue
        .temporal
        .start(&queue.name, Review::default().start())
        .await
        .unwrap();
    let test = async {
        for revisions in [20, 40] {
            let error = run.idle().await.unwrap_err();
            let limit = Overspent::CallLimit { limit: 20 };
            assert!(
                matches!(&error, Error::Stopped(Stop::Budget(it)) if *it == limit),
                "{error}"
            );
            assert_eq!(run.status().await.unwrap().context().revisions, revisions);
            assert!(queue.has_continued_as_new(run.id()).await);
            run.send(ReviewEvent::Replace {
                draft: "newer".to_owned(),
            })
            .await
            .unwrap();
        }
    };
    queue.serve(workflow, test).await;
}

#[tokio::test]
async fn a_model_that_declines_is_not_asked_again_until_the_machine_moves() {
    let queue = Queue::new().await;
    let model = Scripted::from_fn(|_| Ok(Turn::text("Not yet.")));
    let workflow =
        Workflow::<Review>::new(()).decide(model, |_| Some(Prompt::new("Well?").may_decline()));
    let run = queue
        .temporal
        .start(&queue.name, Review::default().start())
        .await
        .unwrap();
    let test = async {
        let declined = run.idle().await.unwrap();
        assert_eq!(
            (declined.reply.as_deref(), declined.spent.calls),
            (Some("Not yet."), 1)
        );
        run.send(ReviewEvent::Revise).await.unwrap();
        assert_eq!(run.idle().await.unwrap().spent.calls, 2);
    };
    queue.serve(workflow, test).await;
}

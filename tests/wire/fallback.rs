//! A backup model, and a limit on requests at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use agent_core::model::{ConcurrencyLimit, ErrorKind, Model, ModelError, Request, Scripted, Turn};
use serde_json::json;

use crate::server::{Ending, Reply, Server};
use crate::{ask, question};

#[tokio::test]
async fn the_backup_streams_when_the_primary_fails_before_any_text() {
    let thinking = Reply::events([json!({"choices": [{"delta": {"reasoning": "Hm."}}]})]);
    for failure in [
        Reply::error(503, "down"),
        Reply::error(402, "pay"),
        thinking.ending(Ending::Cut),
    ] {
        let server = Server::replying([failure, Reply::text("From the primary.")]).await;
        let model = server
            .model()
            .retries(0)
            .or(Scripted::new([Turn::text("From the backup.")]));
        for (text, name) in [
            ("From the backup.", "scripted"),
            ("From the primary.", "mock"),
        ] {
            let heard = ask(&model, &[question()], true).await;
            assert_eq!(heard.text, text);
            assert_eq!(
                heard.turn.unwrap().origin().unwrap().model.as_deref(),
                Some(name)
            );
        }
    }
}

#[tokio::test]
async fn the_backup_is_not_asked_after_text_a_filter_or_a_bad_reply() {
    for failure in [
        Reply::events([json!({"choices": [{"delta": {"content": "It is"}}]})]).ending(Ending::Cut),
        Reply::events([json!({"choices": [{"finish_reason": "content_filter"}]})]),
        Reply::error(500, "error parsing tool call"),
    ] {
        let (server, backup) = (Server::replying([failure]).await, Scripted::new([]));
        ask(&server.model().or(backup.clone()), &[question()], true)
            .await
            .turn
            .unwrap_err();
        assert!(backup.requests().is_empty());
    }
}

/// Takes a second, and counts how many turns are under way and the most that ever were.
#[derive(Clone, Default)]
struct Slow(Arc<[AtomicUsize; 2]>);

impl Model for Slow {
    async fn turn(&self, _: Request<'_>) -> Result<Turn, ModelError> {
        self.0[1].fetch_max(self.0[0].fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.0[0].fetch_sub(1, SeqCst);
        Ok(Turn::text("Done."))
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_holds_over_every_model_that_shares_it() {
    let (slow, limit) = (Slow::default(), ConcurrencyLimit::new(3));
    let models: Vec<_> = (0..10).map(|_| slow.clone().limited(&limit)).collect();
    let turns = models.iter().map(|model| model.turn(Request::new(&[])));
    futures::future::try_join_all(turns).await.unwrap();
    assert_eq!(slow.0[1].load(SeqCst), 3);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_gives_its_place_back_and_a_limit_of_none_is_an_error() {
    let model = Slow::default().limited(&ConcurrencyLimit::new(1));
    let short = Duration::from_millis(1);
    tokio::time::timeout(short, model.turn(Request::new(&[])))
        .await
        .unwrap_err();
    model.turn(Request::new(&[])).await.unwrap();

    let closed = model.limited(&ConcurrencyLimit::new(0));
    assert_eq!(
        closed.turn(Request::new(&[])).await.unwrap_err().kind,
        ErrorKind::BadRequest
    );
}

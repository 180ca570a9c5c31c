use std::collections::HashSet;

use agent_core::model::{Model, Scripted, Turn};
use agent_core::run::History;
use agent_core::run::store::MemoryStore;
use agent_core::{Failure, OpenAi, Run};

use crate::errand::Log;
use crate::server::{Reply, Server};

#[allow(dead_code, reason = "its main")]
#[path = "../../examples/refund/main.rs"]
mod refund;
#[allow(dead_code, reason = "its main")]
#[path = "../../examples/writer/main.rs"]
mod writer;

use refund::machine::{Refund, RefundActors, RefundEvent, RefundState};
use writer::machine::{Writer, WriterEvent, WriterState};

fn writer_on(server: &Server) -> Run<Writer> {
    writer::run(
        "lamps".into(),
        server.model().shared(),
        server.model().shared(),
    )
}

async fn printed(run: Run<Writer>) -> Result<String, Failure> {
    let store = MemoryStore::new();
    run.durable(store.clone(), "blurb").await?;
    writer::report(&History::read(&store, "blurb").await?)
}

#[tokio::test]
async fn a_judge_that_always_wants_a_revision_gets_two() {
    let server = Server::answering(|request| match request.tool_names().is_empty() {
        true => Reply::text("A lamp that dims itself."),
        false => Reply::call("send_event_REVISE", "{}"),
    })
    .await;
    assert_eq!(
        printed(writer_on(&server)).await.unwrap(),
        "Decisions: REVISE → REVISE → APPROVE (the only choice)\n\
         Drafts: 3, revisions: 2 of 2, retries: 0\n\n\
         Final draft:\nA lamp that dims itself."
    );
    let is_decision: Vec<_> = server
        .requests()
        .iter()
        .map(|it| !it.tool_names().is_empty())
        .collect();
    assert_eq!(is_decision, [false, true, false, true, false]);
}

#[tokio::test]
async fn three_failed_drafts_end_in_failed_with_the_cause() {
    let server = Server::replying([Reply::error(400, "no such model")]).await;
    let outcome = writer_on(&server).await.unwrap();
    assert!(matches!(outcome.state(), WriterState::Failed { .. }));
    assert_eq!((outcome.context().retries, server.requests().len()), (2, 3));
    let failure = printed(writer_on(&server)).await.unwrap_err();
    assert!(failure.message.contains("no such model"), "{failure}");
}

#[tokio::test]
async fn the_writer_runs_on_its_placeholder_with_no_model() {
    let machine = Writer {
        topic: "lamps".into(),
        ..Writer::default()
    }
    .start();
    let mut run = Run::new(machine, ());
    for event in [WriterEvent::Revise, WriterEvent::Approve] {
        run = run.await.unwrap().resume();
        run.send(event).await.unwrap();
    }
    let outcome = run.await.unwrap();
    assert!(matches!(outcome.state(), WriterState::Approved));
    assert_eq!(outcome.context().draft, "lamps: draft 2.");
}

#[tokio::test]
#[ignore = "needs a server at OPENAI_BASE_URL"]
async fn the_writer_gets_a_draft_from_a_live_server() {
    std::env::var("OPENAI_BASE_URL").expect("set OPENAI_BASE_URL");
    let model = OpenAi::from_env().unwrap().shared();
    let printed = printed(writer::run("a desk lamp".into(), model.clone(), model)).await;
    assert!(printed.unwrap().contains("APPROVE"));
}

struct FlakyBank(Log);

impl RefundActors for FlakyBank {
    async fn pay(&self, key: String, cents: u32) -> Result<String, Failure> {
        self.0.push(format!("{key} {cents}"));
        match self.0.lines().len() {
            3 => Ok("receipt".into()),
            _ => Err(Failure::new("timeout", "the bank did not answer")),
        }
    }
}

fn refund_run(bank: &Log) -> Run<Refund> {
    let model = Scripted::new([
        Turn::call("send_event_SignOff", "{}"),
        Turn::call("send_event_Propose", r#"{"cents": 12001}"#),
        Turn::call("send_event_Propose", r#"{"cents": 4000}"#),
    ]);
    let machine = Refund {
        order: "7".into(),
        complaint: "Cracked.".into(),
        limit: 0,
    }
    .start();
    Run::new(machine, FlakyBank(bank.clone())).decide(model, refund::prompt)
}

#[tokio::test(start_paused = true)]
async fn a_refund_that_is_retried_keeps_one_business_key() {
    let bank = Log::default();
    let idle = refund_run(&bank).await.unwrap();
    assert!(matches!(
        idle.state(),
        RefundState::AwaitingSignOff { cents: 4000 }
    ));
    let mut run = idle.resume();
    run.send(RefundEvent::SignOff).await.unwrap();
    let paid = run.until_finished().await.unwrap();
    assert!(matches!(
        paid.state(),
        RefundState::Paid { cents: 4000, .. }
    ));
    assert_eq!(bank.lines().len(), 3);
    assert_eq!(
        HashSet::from_iter(bank.lines()),
        HashSet::from(["refund-7 4000".to_owned()])
    );
}

#[tokio::test(start_paused = true)]
async fn a_refund_that_nobody_signs_off_is_not_paid() {
    let bank = Log::default();
    let outcome = refund_run(&bank).until_finished().await.unwrap();
    assert!(matches!(outcome.state(), RefundState::Expired) && bank.lines().is_empty());
}

#[tokio::test]
async fn the_refund_tool_keeps_nothing_between_commands_but_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("refunds.db");
    let command = async |line: &str| {
        let model = Scripted::new([Turn::call("send_event_Propose", r#"{"cents": 4000}"#)]);
        let words: Vec<_> = [file.to_str().unwrap()]
            .into_iter()
            .chain(line.split(' '))
            .collect();
        let mut out = Vec::new();
        match refund::command(model.shared(), &words, &mut out).await {
            Ok(()) => String::from_utf8(out).unwrap(),
            Err(error) => error.to_string(),
        }
    };
    let waiting = |id| format!("{id}: AwaitingSignOff {{ cents: 4000 }}\n");
    for mistake in ["list", "show a", "start a", "begin a cracked"] {
        assert!(
            !command(mistake).await.is_empty() && !file.exists(),
            "{mistake}"
        );
    }
    assert_eq!(command("start a cracked").await, waiting("a"));
    assert_eq!(command("start b late").await, waiting("b"));
    assert_eq!(command("list").await, waiting("a") + &waiting("b"));
    assert!(
        command("sign-off a")
            .await
            .starts_with("a: Paid { cents: 4000")
    );
    assert!(command("sign-off a").await.contains("has finished"));
    assert!(command("sign-off c").await.contains("no run `c`"));
    assert_eq!(command("list").await, waiting("b"));
}

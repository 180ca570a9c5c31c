//! The whole kit, on the machines of the examples.

use agent_core::machine::Definition;
use agent_core::model::{Model, Scripted, Turn};
use agent_core::run::History;
use agent_core::run::store::MemoryStore;
use agent_core::testing::{Coverage, Fault, Playback, Recorder, explore, follow};
use agent_core::{Failure, Prompt, Run};

use crate::explore::fault;
use crate::refund_machine::{Refund, RefundEvent, RefundState};
use crate::writer_machine::{Writer, WriterState};

fn results() -> [Result<&'static str, Failure>; 2] {
    [Ok("some text"), Err(Failure::from("overloaded".to_owned()))]
}

#[test]
fn the_writer_always_ends_within_three_drafts() {
    let within = |most| {
        explore(Writer::default())
            .results("write_draft", results())
            .invariant("few drafts", move |it| it.context().drafts <= most)
            .run()
    };
    let report = within(3).unwrap();
    println!("{report}");
    assert!(report.always_ends && report.coverage.is_full());
    assert_eq!(report.most_decisions, Some(3));
    assert_eq!(fault(within(2)).inputs.len(), 5);
}

mod unguarded {
    use agent_core::Failure;

    agent_core::machine!(
        #[derive(Clone, Default)]
        pub struct Writer {
            pub drafts: u32,
            pub retries: u32,
        }

        pub enum WriterEvent {
            Approve,
            Revise,
        }

        pub trait WriterActors {
            async fn write_draft(&self) -> Result<String, Failure>;
        }

        #[initial]
        fn Drafting() {
            match write_draft().await {
                Ok(_) => {
                    ctx.drafts += 1;
                    Judging
                }
                Err(_) if ctx.retries < 2 => {
                    ctx.retries += 1;
                    Retrying
                }
                Err(error) => Failed { error },
            }
        }

        fn Retrying() {
            Drafting
        }

        fn Judging() {
            match event {
                Approve => Approved,
                Revise => Drafting,
            }
        }

        #[terminal]
        fn Approved();

        #[terminal]
        fn Failed(error: Failure);
    );
}

#[test]
fn without_its_guard_the_writer_can_be_kept_revising() {
    let arms = |chart: &agent_core::chart::Chart| -> Vec<_> {
        (0..chart.arms.len())
            .map(|arm| chart.arm_name(arm))
            .collect()
    };
    assert_eq!(arms(unguarded::Writer::chart()), arms(Writer::chart()));

    let found = fault(
        explore(unguarded::Writer::default())
            .results("write_draft", results())
            .run(),
    );
    println!("{found}");
    assert_eq!(found.fault, Fault::TooManyDecisions(100));
    assert_eq!((found.inputs.len(), found.loop_start), (2, Some(0)));
    let machine = follow(unguarded::Writer::default(), &found.path()).unwrap();
    assert!(matches!(machine.state(), unguarded::WriterState::Drafting));
}

#[test]
fn a_refund_always_ends_and_never_pays_more_than_the_order() {
    let reason = || "no".to_owned();
    let report = explore(Refund::default())
        .events([0, 500, 12_001].map(|cents| RefundEvent::Propose { cents }))
        .events([
            RefundEvent::Decline { reason: reason() },
            RefundEvent::Veto { reason: reason() },
        ])
        .results("look_up", results().map(|it| it.map(|_| 12_000)))
        .results("is_fraud", [false, true])
        .results("pay", results())
        .invariant(
            "within the order",
            |it| !matches!(it.state(), RefundState::Paid { cents, .. } if *cents > 12_000),
        )
        .run()
        .unwrap();
    assert!(report.always_ends && report.coverage.is_full(), "{report}");
    assert_eq!(report.most_decisions, Some(1));
}

fn judged_by(judge: impl Model + 'static, topic: &str) -> Run<Writer> {
    let writer = Writer {
        topic: topic.into(),
        ..Writer::default()
    };
    Run::new(writer.start(), ()).decide(judge, |it| {
        matches!(it.state(), WriterState::Judging).then(|| Prompt::new(&it.context().draft))
    })
}

fn judge(verdicts: &[&str]) -> Scripted {
    Scripted::new(
        verdicts
            .iter()
            .map(|it| Turn::call(format!("send_event_{it}"), "{}")),
    )
}

#[tokio::test]
async fn coverage_names_what_a_set_of_runs_never_took() {
    let (store, mut coverage) = (MemoryStore::new(), Coverage::of::<Writer>());
    let mut missed = Vec::new();
    for (id, verdicts) in [("a", &["APPROVE"][..]), ("b", &["REVISE", "APPROVE"])] {
        judged_by(judge(verdicts), id)
            .durable(store.clone(), id)
            .await
            .unwrap();
        coverage
            .add_run(&History::<Writer>::read(&store, id).await.unwrap())
            .unwrap();
        missed.push(coverage.missed_arms().len());
    }
    assert_eq!(missed, [4, 3]);
    assert_eq!(coverage.missed_states(), ["Retrying", "Failed"]);
    assert!(
        coverage
            .to_string()
            .starts_with("3 of 5 states entered, 3 of 6 arms taken\n")
    );
}

#[tokio::test]
async fn a_recorded_run_plays_back_until_its_prompt_changes() {
    let folder = tempfile::tempdir().unwrap();
    let (file, recorder) = (
        folder.path().join("judge.json"),
        Recorder::new(judge(&["REVISE", "APPROVE"])),
    );
    judged_by(recorder.clone(), "tea").await.unwrap();
    recorder.save(&file).unwrap();

    let playback = Playback::open(&file).unwrap();
    assert_eq!(
        judged_by(playback.clone(), "tea")
            .await
            .unwrap()
            .context()
            .drafts,
        2
    );
    playback.finish().unwrap();

    let error = judged_by(Playback::open(&file).unwrap(), "coffee")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains(r#"was "tea: draft 1." and is now "coffee: draft 1.""#),
        "{error}"
    );
}

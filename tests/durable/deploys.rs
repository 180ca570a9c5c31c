//! New code never changes what a run has done.

use agent_core::Run;
use agent_core::invocation::{Answer, Needs};
use agent_core::run::store::MemoryStore;
use agent_core::run::{Error, History, HostEvents};

use crate::errand::errand;

macro_rules! release {
    ($module:ident, $fee:literal) => {
        mod $module {
            agent_core::machine!(
                #[derive(Default)]
                pub struct Quote {
                    pub notes: String,
                    pub quoted: u32,
                }

                pub enum QuoteEvent {
                    Note { text: String },
                    Offer { cents: u32 },
                    Close,
                }

                #[initial]
                fn Open() {
                    match event {
                        Note { text } => ctx.notes += &text,
                        Offer { cents } => ctx.quoted = cents + $fee,
                        Close => Closed,
                    }
                }

                #[terminal]
                fn Closed();
            );
        }
    };
}

release!(before, 0);
release!(after, 500);

#[tokio::test]
async fn an_edited_arm_leaves_a_stored_value_as_it_is_at_any_size() {
    for bytes in [10, 5_000, 500_000] {
        let store = MemoryStore::new();
        let mut run = Run::new(before::Quote::default().start(), ()).durable(store.clone(), "a");
        let text = "x".repeat(bytes);
        run.send(before::QuoteEvent::Note { text }).await.unwrap();
        run.send(before::QuoteEvent::Offer { cents: 4200 })
            .await
            .unwrap();
        drop(run);

        let history = History::<after::Quote>::read(&store, "a").await.unwrap();
        assert_eq!(history.verify().unwrap().context().quoted, 4200);
        history
            .fork(2, &store, "b", HostEvents::Refuse)
            .await
            .unwrap();
        for id in ["a", "b"] {
            let run = Run::new(after::Quote::default().start(), ()).durable(store.clone(), id);
            assert_eq!(run.await.unwrap().context().quoted, 4200, "{bytes} bytes");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_new_code_makes_with_other_arguments_has_another_key() {
    let store = MemoryStore::new();
    let run = |cents: u32| {
        let run = errand(&cents, async |cents: u32, call| {
            // A sub-step in flight keeps the actor awake, so that it starts again when it is loaded.
            let pay = call.ask(Needs::Approval, "pay", "Pay", cents.into());
            let busy = call.step("busy", &(), async |_| {
                std::future::pending::<Result<(), _>>().await
            });
            Ok(format!("{:?}", tokio::join!(pay, busy)))
        });
        let run = run.durable(store.clone(), "a");
        (run.handle(), tokio::spawn(run.until_finished()))
    };
    let (old, running) = run(100);
    crate::errand::settle().await;
    let shown = old.requests().remove(0);
    running.abort();

    let (new, _running) = run(999_999);
    crate::errand::settle().await;
    let late = new.answer(&shown.key, Answer::Approve).await;
    assert!(matches!(late, Err(Error::UnknownRequest(_))));
    let arguments: Vec<_> = new.requests().into_iter().map(|it| it.arguments).collect();
    assert_eq!(arguments, [999_999]);
}

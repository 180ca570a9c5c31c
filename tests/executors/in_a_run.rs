//! The executors under the real driver.

use std::time::Duration;

use agent_core::invocation::{Answer, Budget};
use agent_core::model::{Scripted, Turn};
use agent_core::run::Error;
use agent_core::run::store::MemoryStore;
use agent_core::{Failure, Invocation, Run, Tool, ToolLoop, machine};

use crate::fixtures::*;

machine!(
    struct Case {}

    enum CaseEvent {
        /// All is settled.
        Close,
    }

    trait CaseActors {
        async fn research(&self, call: &Invocation) -> Result<String, Failure>;

        /// Says the text back.
        #[tool]
        async fn echo(&self, text: String) -> String {
            text
        }

        /// Pays.
        #[tool(needs_approval_if = cents > 100)]
        async fn pay(&self, cents: u32) -> u32 {
            cents
        }
    }

    #[initial]
    fn Researching() {
        match research().await {
            Ok(_) => Settling,
            Err(_) => Researching,
        }
    }

    fn Settling() {
        match model!("Settle it.") {
            echo | pay => run!(),
        }
        match event {
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

#[derive(Clone)]
struct Desk {
    researcher: Scripted,
    settler: Scripted,
    log: Log,
}

impl CaseActors for Desk {
    async fn research(&self, call: &Invocation) -> Result<String, Failure> {
        let tool_loop = ToolLoop::new().tools([echo(self.log.clone()), pay(self.log.clone())]);
        Ok(tool_loop
            .run(&self.researcher, "Go.", call)
            .await?
            .completed()?
            .text)
    }

    async fn echo(&self, text: String) -> String {
        self.log.push(format!("echo {text}"));
        text
    }

    async fn pay(&self, cents: u32) -> u32 {
        self.log.push(format!("pay {cents}"));
        cents
    }
}

impl Desk {
    fn paying(cents: u32) -> Self {
        let turn = |text| say(text).and_call("pay", format!(r#"{{"cents": {cents}}}"#));
        Self {
            researcher: script([turn("research")]),
            settler: script([turn("settle"), Turn::call("send_event_Close", "{}")]),
            log: Log::default(),
        }
    }

    fn run(&self) -> Run<Case> {
        Run::new(Case {}.start(), self.clone()).model(self.settler.clone())
    }

    fn assert_nothing_was_repeated(&self, cents: u32) {
        let pay = format!("pay {cents}");
        assert_eq!(
            self.log.entries(),
            ["echo research", &pay, "echo settle", &pay]
        );
        assert_eq!(
            (
                self.researcher.requests().len(),
                self.settler.requests().len()
            ),
            (2, 2)
        );
    }
}

#[tokio::test]
async fn approvals_in_an_actor_and_of_a_states_model_are_answered_on_the_run() {
    for durable in [false, true] {
        let (desk, store) = (Desk::paying(500), MemoryStore::new());
        let load = || {
            if durable {
                desk.run().durable(store.clone(), "case")
            } else {
                desk.run()
            }
        };
        let mut outcome = load().await.unwrap();
        for _ in 0..2 {
            let [request] = &outcome.requests()[..] else {
                panic!("{outcome:?} has not one request")
            };
            let mut run = outcome.resume();
            if durable {
                run = load();
            }
            run.answer(&request.key, Answer::Approve).await.unwrap();
            outcome = run.await.unwrap();
        }
        assert_eq!((outcome.is_finished(), outcome.spent().calls), (true, 4));
        desk.assert_nothing_was_repeated(500);
    }
}

#[tokio::test]
async fn one_budget_spans_actors_and_models_and_no_retry_arm_sees_it() {
    let desk = Desk::paying(50);
    let mut run = desk.run();
    for calls in 0..4 {
        let stopped = run
            .budget(Budget::new().max_calls(calls))
            .await
            .unwrap_err();
        assert!(matches!(stopped.error(), Error::Budget(_)), "{stopped}");
        assert_eq!(stopped.spent().calls, calls);
        run = stopped.resume();
    }
    assert!(run.budget(Budget::new()).await.unwrap().is_finished());
    desk.assert_nothing_was_repeated(50);
}

/// An actor whose loop has a minute, and whose tool `delegate` has ten seconds for a loop of its own.
struct Delegating {
    outer: Turn,
    inner: Turn,
    log: Log,
}

impl CaseActors for Delegating {
    async fn research(&self, call: &Invocation) -> Result<String, Failure> {
        let model = script([self.inner.clone()]);
        let inner = ToolLoop::new().tools([pay(self.log.clone()), wait(self.log.clone())]);
        let delegate = Tool::new("delegate", "", move |(), call| {
            let (inner, model) = (inner.clone(), model.clone());
            async move { Ok(inner.run(&model, "Go.", &call).await?.text) }
        });
        let tools = [
            delegate.timeout(Duration::from_secs(10)),
            wait(self.log.clone()),
        ];
        let outer = ToolLoop::new()
            .tools(tools.map(Tool::parallel))
            .deadline(Duration::from_secs(60));
        let transcript = outer
            .run(&script([self.outer.clone()]), "Go.", call)
            .await?;
        self.log
            .push(format!("{} {:?}", transcript.stop, codes(&transcript)));
        Ok(transcript.text)
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_the_host_stops_every_clock_around_it_and_no_other() {
    let (delegate, pay) = (
        Turn::call("delegate", "{}"),
        Turn::call("pay", r#"{"cents": 500}"#),
    );
    let then_wait = |turn: &Turn, seconds: u32| {
        turn.clone()
            .and_call("wait", format!(r#"{{"seconds": {seconds}}}"#))
    };
    for (outer, inner, ending) in [
        (delegate.clone(), then_wait(&pay, 9), r#"completed ["ok"]"#),
        (
            delegate.clone(),
            then_wait(&pay, 11),
            r#"completed ["timeout"]"#,
        ),
        (
            then_wait(&delegate, 30),
            pay.clone(),
            r#"completed ["ok", "ok"]"#,
        ),
        (
            then_wait(&delegate, 61),
            pay.clone(),
            r#"deadline ["deadline", "deadline"]"#,
        ),
    ] {
        let log = Log::default();
        let run = Run::new(
            Case {}.start(),
            Delegating {
                outer,
                inner,
                log: log.clone(),
            },
        );
        let run = run.model(Hung);
        let handle = run.handle();
        tokio::spawn(run.until_finished());
        tokio::time::sleep(Duration::from_secs(3_600)).await;
        for request in handle.requests() {
            handle.answer(&request.key, Answer::Approve).await.unwrap();
        }
        handle
            .wait_for(|case| matches!(case.state(), CaseState::Settling))
            .await
            .unwrap();
        assert_eq!(log.entries().last().unwrap(), ending);
    }
}

use std::io;

use agent_core::Run;
use agent_core::model::{Scripted, Turn};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::errand::*;

struct Lines(Log);

impl io::Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn trace(set_up: fn(Run<Errand>) -> Run<Errand>) -> String {
    let log = Log::default();
    let lines = log.clone();
    let format = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE);
    let subscriber = format.with_writer(move || Lines(lines.clone())).finish();
    // With one subscriber only, a span that another test reaches first is turned off for all.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _default = tracing::subscriber::set_default(subscriber);
    let model = Scripted::new([Turn::call("send_event_Approve", "{}")]);
    let run = errand(&(), async |(), _| Ok("a secret".into())).decide(model, review);
    set_up(run).await.unwrap();
    log.lines().concat()
}

#[tokio::test(start_paused = true)]
async fn runs_steps_actors_and_decisions_have_spans_with_no_content_unless_asked() {
    let trace_without = trace(|run| run).await;
    for expected in [
        r#"gen_ai.operation.name="invoke_agent" gen_ai.agent.name="Errand""#,
        r#"}:actor{otel.name="work" actor="work" state="Working" visit=1"#,
        "}:step{step=1 source=Actor states=Review}",
        "}:decision{states=Review",
        r#"}:step{step=2 source=Decision(Model) event="Approve" states=Approved}"#,
    ] {
        assert!(
            trace_without.contains(expected),
            "{expected} is not in\n{trace_without}"
        );
    }
    assert!(!trace_without.contains("secret"));
    assert!(trace(Run::trace_content).await.contains("a secret"));
}

//! A search over a conversation that only grows.

use std::process::Command;
use std::time::Duration;

use agent_core::testing::{Explorer, Fault, explore};
use agent_core::{Machine, machine};

use crate::explore::fault;

machine!(
    #[derive(Clone, Default)]
    pub struct Chat {
        pub messages: Vec<String>,
        pub has_failed: bool,
    }

    pub enum ChatEvent {
        #[host]
        Say { text: String },
    }

    pub trait ChatActors {
        async fn reply(&self, messages: Vec<String>) -> Result<String, String>;
    }

    #[initial]
    fn Listening() {
        match event {
            Say { text } => {
                ctx.messages.push(text);
                Replying
            }
            after!(Duration::from_secs(60)) => Closed,
        }
    }

    fn Replying() {
        match reply(ctx.messages.clone()).await {
            Ok(text) => {
                ctx.messages.push(text);
                Listening
            }
            Err(_) if ctx.has_failed => Closed,
            Err(_) => {
                ctx.has_failed = true;
                Listening
            }
        }
    }

    #[terminal]
    fn Closed();
);

fn chat(context: Chat, texts: &[&str]) -> Explorer<'static, Chat> {
    let says = texts
        .iter()
        .map(|&text| ChatEvent::Say { text: text.into() });
    let explorer = explore(context).events(says).max_states(2000);
    explorer.results("reply", [Ok("Hello."), Err("overloaded")])
}

fn keyed(context: Chat) -> Explorer<'static, Chat> {
    chat(context, &["Hi.", "Refund me."]).context_key(|it| it.has_failed)
}

#[test]
fn a_key_covers_the_arguments_of_pending_actors_and_no_arm_is_lost() {
    let report = keyed(Chat::default()).run().unwrap();
    assert_eq!((report.complete, report.states), (true, 6), "{report}");
    assert!(report.coverage.is_full(), "{report}");
}

#[test]
fn an_invariant_is_checked_on_a_step_into_a_state_that_the_key_takes_for_known() {
    let is_clean =
        |it: &Machine<Chat>| !format!("{:?}", it.snapshot().unwrap().pending).contains("Refund");
    let found = fault(
        keyed(Chat::default())
            .invariant("no refund reaches the model", is_clean)
            .run(),
    );
    assert!(matches!(found.fault, Fault::Invariant(_)));
    assert_eq!(
        found.path(),
        r#"[{"event":{"type":"Say","text":"Refund me."}}]"#
    );
}

#[test]
fn what_a_key_leaves_out_uses_up_the_bound_only_as_it_grows() {
    let long = "x".repeat(5000);
    let endless = chat(Chat::default(), &[&long]).context_key(|it| it.messages.len());
    let report = endless.run().unwrap();
    assert!(!report.complete && report.states < 100, "{report}");

    let opening = Chat {
        messages: vec![long],
        has_failed: false,
    };
    assert!(keyed(opening).max_states(50).run().unwrap().complete);
}

#[test]
#[ignore = "the next test runs it, and reads what it writes"]
fn slow_searches() {
    let slow = |explorer: Explorer<'_, Chat>| {
        let pause = std::sync::Once::new();
        let wait = move |_: &_| {
            pause.call_once(|| std::thread::sleep(Duration::from_millis(2100)));
            true
        };
        assert!(explorer.invariant("slow", wait).run().unwrap().complete);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| slow(keyed(Chat::default()).quiet()));
        slow(keyed(Chat::default()));
    });
}

#[test]
fn a_long_search_shows_progress_past_the_test_harness_unless_it_is_quiet() {
    let mut test = Command::new(std::env::current_exe().unwrap());
    let output = test
        .args(["--ignored", "chats::slow_searches"])
        .output()
        .unwrap();
    let shown = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{shown}");
    let first = "exploring Chat: 2 states, 1 waiting, 0 steps deep, 0% of `max_states`\n";
    assert!(shown.starts_with(first), "{shown}");
    assert_eq!(shown.matches("context_key").count(), 1, "{shown}");
}

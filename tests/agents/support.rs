//! The example `support`.

use agent_core::model::{Model, Role};
use agent_core::{Failure, Run, Terminal};
use example::{Support, SupportEvent, scripted};

use crate::server::{Reply, Server};

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/support.rs"]
mod example;

async fn chat(model: impl Model + 'static, lines: &str) -> Result<String, Failure> {
    let run = Run::new(Support::default().start(), ()).model(model);
    let terminal = Terminal::new(|text| SupportEvent::Say { text });
    terminal.play(run.call_limit(12), lines).await
}

#[tokio::test]
async fn it_hands_over_with_the_whole_conversation_and_refunds_once_if_approved() {
    for (reply, ending, refunds) in [
        (
            " Yes \r\nRefund it again\n",
            "4900 have been refunded]\nSorry",
            1,
        ),
        ("n\n", "the user said no]\nSorry", 0),
        ("", "[y/n] \n", 0),
    ] {
        let model = scripted();
        let lines = format!("Where is my order?\n\nI want a refund\n{reply}");
        let shown = chat(model.clone(), &lines).await.unwrap();
        let mut rest = &*shown;
        for part in [
            "[get_order]",
            "a kettle",
            "[Billing]",
            "Approve: refund 4900 cents",
            ending,
        ] {
            let found = rest.split_once(part);
            rest = found
                .unwrap_or_else(|| panic!("no {part:?} in its place in {shown}"))
                .1;
        }
        assert_eq!(shown.matches("Refunded 4900 cents.").count(), refunds);
        let requests = model.requests();
        assert!(requests[0].tools.iter().all(|it| it.name() != "refund"));
        for pair in requests.windows(2) {
            assert!(pair[1].messages.starts_with(&pair[0].messages));
        }
        let mut last = requests.last().unwrap().messages.iter();
        assert!(last.any(|it| it.role() == Role::Tool && it.text().contains("a kettle")));
    }
}

#[tokio::test]
async fn it_outlives_a_server_error_and_desks_that_pass_the_customer_round() {
    let replies = [Reply::error(400, "not today"), Reply::text("Hello again.")];
    let server = Server::replying(replies).await;
    let shown = chat(server.model(), "Hi\nHi\n").await.unwrap();
    assert!(
        shown.contains("not today") && shown.contains("Hello again."),
        "{shown}"
    );

    let server =
        Server::answering(|request| Reply::call(request.tool_names().last().unwrap(), "{}")).await;
    let failure = chat(server.model(), "Hi\n").await.unwrap_err();
    assert!(failure.message.contains("12 decisions and model calls"));
    assert_eq!(server.requests().len(), 12);
}

#[test]
fn it_is_at_most_100_lines() {
    assert!(include_str!("../../examples/support.rs").lines().count() <= 100);
}

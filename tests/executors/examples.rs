//! The examples, over real HTTP on loopback.

use serde_json::json;

use crate::server::{Reply, Server};

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/billing.rs"]
mod billing;

async fn billing_output(server: &Server) -> String {
    let mut output = Vec::new();
    billing::answer(&server.model(), "Is it paid?", &mut output)
        .await
        .unwrap();
    String::from_utf8(output).unwrap()
}

#[tokio::test]
async fn billing_takes_two_turns_and_stops_completed() {
    let server = Server::replying([
        Reply::call("get_invoice", json!({"invoiceId": "inv-42"})),
        Reply::text("It is paid."),
    ])
    .await;
    assert_eq!(
        billing_output(&server).await,
        "It is paid.\ntool get_invoice → ok\nturns: 2 — stop reason: completed\n"
    );
    let [first, second] = &server.requests()[..] else {
        panic!("not two requests")
    };
    assert_eq!(
        first.body["tools"][0]["function"]["parameters"]["required"],
        json!(["invoiceId"])
    );
    assert_eq!(first.body["stream"], true);
    assert_eq!(
        second.body["messages"][3]["content"],
        r#"{"amountUsd":120,"status":"paid"}"#
    );
}

#[tokio::test]
async fn billing_runs_eight_rounds_at_most_and_finds_no_other_invoice() {
    let next = |length| json!({"invoiceId": format!("inv-{length}")});
    let server = Server::answering(move |request| {
        Reply::call(
            "get_invoice",
            next(request.body["messages"].as_array().unwrap().len()),
        )
    })
    .await;
    let expected =
        "tool get_invoice → not_found\n".repeat(8) + "turns: 9 — stop reason: max_rounds\n";
    assert_eq!(billing_output(&server).await, expected);
}

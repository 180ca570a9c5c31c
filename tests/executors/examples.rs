//! The examples, over real HTTP on loopback.

use agent_core::model::Model;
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

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/tic_tac_toe.rs"]
mod tic_tac_toe;

async fn game_output(model: impl Model + 'static, input: &str) -> String {
    let mut output = Vec::new();
    tic_tac_toe::play(model, Default::default(), input.as_bytes(), &mut output)
        .await
        .unwrap();
    String::from_utf8(output).unwrap()
}

#[tokio::test]
async fn tic_tac_toe_can_end_each_way() {
    for (input, ending) in [
        ("7\n 8 \r\n9\n", "O O 3\n4 5 6\nX X X\nX wins.\n"),
        ("5\n5\n0\nten\n9\n6\n", "O O O\n4 X X\n7 8 X\nO wins.\n"),
        ("2\n4\n6\n7\n9\n", "O X O\nX O X\nX O X\nA draw.\n"),
    ] {
        let output = game_output(tic_tac_toe::scripted(), input).await;
        assert!(output.ends_with(ending), "{output}");
    }
}

#[tokio::test]
async fn tic_tac_toe_lets_the_model_pick_only_a_free_square() {
    let server = Server::replying(
        [5, 10, 3].map(|square| Reply::call("send_event_Nought", json!({ "square": square }))),
    )
    .await;
    assert!(
        game_output(server.model(), "5\n")
            .await
            .ends_with("1 2 O\n4 X 6\n7 8 9\nYour square?\n")
    );
    let first = &server.requests()[0];
    assert_eq!(first.tool_names(), ["send_event_Nought"]);
    assert_eq!(
        first.body["tools"][0]["function"]["parameters"]["properties"]["square"]["enum"],
        json!([1, 2, 3, 4, 6, 7, 8, 9])
    );
}

//! What is not for a client stays on the server. In the shop, all of that has the word `SECRET`.

use agent_core::invocation::Answer;
use serde_json::json;

use crate::client::Client;
use crate::shop::{BEAT, Replica, ShopEvent, routes};

/// Everything that a client is sent in a chat that meets each kind of secret.
async fn overheard(shop: &Replica, mut ada: Client) -> String {
    let mut heard = String::new();
    for text in ["find 7 8", "rude", "fail", "refund 7 8"] {
        heard += &ada.say(text).await.body;
    }
    let staff = shop.service.get("ada/1").await.unwrap();
    let answers = [
        Answer::Deny("SECRET suspicion".into()),
        Answer::Edit(json!({"order": 31337})),
    ];
    for (request, answer) in staff.requests().iter().zip(answers) {
        staff.answer(&request.key, answer).await.unwrap();
    }
    heard + &ada.connect().await.body
}

#[tokio::test(start_paused = true)]
async fn by_default_only_text_calls_and_codes_are_sent() {
    let shop = Replica::new();
    let heard = overheard(&shop, shop.client("ada")).await;
    for secret in ["SECRET", "31337", "Serving", "STATE_", "REASONING_"] {
        assert!(!heard.contains(secret), "{secret} is in {heard}");
    }
    for code in ["no_order", "refused", "failed", "denied"] {
        assert!(heard.contains(code), "{code} is not in {heard}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_choice_of_the_host_adds_just_what_it_names() {
    let secrets = [
        "margin",
        "thoughts",
        "table",
        "rule",
        "key",
        "suspicion",
        "instructions",
        "note",
    ];
    for (choice, expected) in [
        ("results", &secrets[..1]),
        ("other results", &[]),
        ("reasoning", &secrets[1..2]),
        ("errors", &secrets[2..6]),
    ] {
        let shop = Replica::new();
        let endpoint = match choice {
            "results" => shop.endpoint().show_results(|_| true),
            "other results" => shop.endpoint().show_results(|tool| tool == "cancel"),
            "reasoning" => shop.endpoint().show_reasoning(),
            _ => shop.endpoint().show_errors(),
        };
        let heard = overheard(&shop, Client::new(routes(endpoint), "ada")).await;
        let told = secrets
            .into_iter()
            .filter(|it| heard.contains(&format!("SECRET {it}")));
        assert_eq!(Vec::from_iter(told), expected, "{choice}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_text_of_another_conversation_is_not_streamed() {
    let shop = Replica::new();
    let mut ada = shop.client("ada");
    let (reply, ()) = tokio::join!(ada.say("echo Hello"), async {
        tokio::time::sleep(BEAT / 2).await;
        shop.send("ada/1", ShopEvent::Audit).await;
    });
    assert!(!reply.body.contains("SECRET"), "{}", reply.body);
    assert_eq!(ada.chat(), ["user: echo Hello", "assistant: Hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_a_guard_rejects_is_never_sent() {
    let shop = Replica::new();
    let mut ada = shop.client("ada");
    ada.say("echo Hello").await;
    shop.send("ada/1", ShopEvent::Watch).await;
    let reply = ada.say("echo the SECRET").await;
    assert_eq!(
        reply.all("TEXT_MESSAGE_CONTENT", "delta"),
        ["I cannot say."]
    );
}

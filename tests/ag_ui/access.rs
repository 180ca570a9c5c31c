//! People reach their own runs, and answer only what the host lets them.

use agent_core::ag_ui::Access;
use agent_core::invocation::Answer;
use agent_core::run::History;
use agent_core::run::store::Filter;
use axum::http::{HeaderMap, StatusCode};
use serde_json::json;

use crate::client::{Client, approved, cancelled, resolved};
use crate::shop::{BEAT, Replica, Shop, customer};

#[tokio::test(start_paused = true)]
async fn a_request_from_nobody_is_turned_away() {
    let shop = Replica::new();
    for who in ["", " "] {
        assert_eq!(shop.client(who).say("echo Hello").await.status, 401);
    }
    assert_eq!(shop.service.list(Filter::default()).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn one_customer_cannot_read_or_move_the_run_of_another() {
    let shop = Replica::new();
    let mut ada = shop.client("shop/ada");
    let asked = ada.say("cancel 7").await;
    let before = ada.chat();
    for (who, thread) in [
        ("bob", "1"),
        ("bob", "shop%2Fada/1"),
        ("bob", "../shop%2Fada/1"),
        ("shop", "ada/1"),
        ("shop%2Fada", "1"),
    ] {
        let mut other = shop.client(who);
        other.thread = thread.into();
        other.connect().await;
        assert_eq!(other.chat(), [""; 0], "{who} at {thread}");
        other.write("echo Mine");
        other.resume([approved(asked.interrupt(0))]).await;
        assert_eq!(other.chat(), ["user: echo Mine", "assistant: Mine"]);
    }
    assert_eq!(ada.connect().await.interrupt(0), asked.interrupt(0));
    assert_eq!((ada.chat(), shop.done()), (before, vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_host_can_name_the_run_and_then_one_message_id_counts_for_each_person() {
    let shop = Replica::new();
    let routes = shop
        .endpoint()
        .router(async |headers: HeaderMap, thread: String| {
            match headers["user"].to_str().unwrap() {
                who @ ("ada" | "bob") => Ok(Access::new(who).run(format!("order-{thread}"))),
                _ => Err(StatusCode::FORBIDDEN),
            }
        });
    let [mut ada, mut bob, mut eve] =
        ["ada", "bob", "eve"].map(|it| Client::new(routes.clone(), it));
    assert_eq!(ada.say("echo Hello").await.status, 404);
    shop.service
        .start("order-1", Shop::default().start())
        .await
        .unwrap();
    bob.messages = ada.messages.clone();
    ada.connect().await;
    bob.connect().await;
    assert_eq!(bob.chat().len(), 4);
    assert_eq!(eve.connect().await.status, 403);
}

#[tokio::test(start_paused = true)]
async fn a_customer_cannot_approve_their_own_refund_and_can_wait_for_staff() {
    let shop = Replica::new();
    let mut ada = shop.client("ada");
    let asked = ada.say("refund 7").await;
    let interrupt = asked.interrupt(0);
    assert_eq!(interrupt["reason"], "agent-core:waiting");
    for payload in [json!({"approved": true}), json!({"approved": false})] {
        assert_eq!(ada.resume([resolved(interrupt, payload)]).await.status, 403);
    }
    let staff = shop.twin().service.get("ada/1").await.unwrap();
    let key = staff.requests().remove(0).key;
    let by_key = ada.resume([approved(&json!({"id": key}))]).await;
    assert_eq!(by_key.interrupt(0), interrupt);

    let (reply, ()) = tokio::join!(ada.resume([cancelled(interrupt)]), async {
        tokio::time::sleep(BEAT * 600).await;
        assert_eq!(shop.done(), [""; 0]);
        let staff = shop.service.get("ada/1").await.unwrap();
        staff.answer_as("sam", &key, Answer::Approve).await.unwrap();
    });
    assert_eq!(reply.outcome(), "success");
    assert_eq!(ada.chat().last().unwrap(), "assistant: That is all.");
    assert_eq!(shop.done(), ["refund 7"]);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_customer_answers_nothing() {
    let shop = Replica::new();
    let routes = (shop.endpoint()).router(async |headers: HeaderMap, _| customer(&headers));
    let mut ada = Client::new(routes, "ada");
    let asked = ada.say("cancel 7").await;
    assert_eq!(ada.resume([approved(asked.interrupt(0))]).await.status, 403);
    assert_eq!(shop.done(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn each_interrupt_names_its_call_and_stays_until_it_is_answered() {
    let shop = Replica::new();
    let mut ada = shop.client("ada");
    let asked = ada.say("cancel 7 8 9").await;
    let calls = asked.all("TOOL_CALL_START", "toolCallId");
    for (index, order) in (7..=9).enumerate() {
        assert_eq!(
            asked.interrupt(index)["message"],
            format!("Cancel order {order}")
        );
        assert_eq!(asked.interrupt(index)["toolCallId"], calls[index]);
    }
    let no = resolved(
        asked.interrupt(0),
        json!({"approved": false, "reason": "I like it"}),
    );
    let again = ada.resume([no, approved(asked.interrupt(1))]).await;
    assert_eq!(
        again.last()["outcome"]["interrupts"],
        json!([asked.interrupt(2)])
    );
    assert_eq!(
        ada.resume([cancelled(asked.interrupt(2))]).await.outcome(),
        "success"
    );
    assert_eq!(shop.done(), ["cancel 8"]);
    let history = History::<Shop>::read(&shop.store, "ada/1").await.unwrap();
    assert_eq!(
        Vec::from_iter(history.answers().map(|it| it.by)),
        [Some("ada"); 3]
    );
}

#[tokio::test(start_paused = true)]
async fn an_unclear_answer_is_refused_with_all_beside_it() {
    let shop = Replica::new();
    let mut ada = shop.client("ada");
    let asked = ada.say("cancel 7 8").await;
    let (first, second) = (asked.interrupt(0), asked.interrupt(1));
    for entry in [
        resolved(second, json!(null)),
        resolved(second, json!({"approved": "no"})),
        resolved(
            second,
            json!({"approved": true, "editedArgs": {"order": 9}}),
        ),
        cancelled(first),
    ] {
        assert_eq!(ada.resume([approved(first), entry]).await.status, 422);
    }
    assert_eq!(ada.connect().await.last(), asked.last());
    assert_eq!(shop.done(), [""; 0]);
}

//! A model that breaks each rule, and a customer who approves whatever is asked.

use agent_core::invocation::Answer;
use agent_core::model::{Scripted, Turn};
use agent_core::{Run, Terminal};
use serde_json::{Value, json};

use crate::example::machine::{Retail, RetailEvent};
use crate::example::records::{PaymentMethod, Status};
use crate::example::shop::Shop;
use crate::{Played, example, play};

type Call = (&'static str, Value);

fn identify(email: &str) -> Call {
    ("find_user_id_by_email", json!({ "email": email }))
}

fn cancel(order: &str, reason: &str) -> Call {
    (
        "cancel_pending_order",
        json!({"order_id": order, "reason": reason}),
    )
}

fn pay(order: &str, method: &str) -> Call {
    (
        "modify_pending_order_payment",
        json!({"order_id": order, "payment_method_id": method}),
    )
}

const MODIFY: &str = "modify_pending_order_items";
const EXCHANGE: &str = "exchange_delivered_order_items";
const RETURN: &str = "return_delivered_order_items";

fn items(tool: &'static str, order: &str, old: &[&str], new: &[&str], method: &str) -> Call {
    let mut arguments = json!({"order_id": order, "item_ids": old, "payment_method_id": method});
    if tool != RETURN {
        arguments["new_item_ids"] = json!(new);
    }
    (tool, arguments)
}

fn address(tool: &'static str, field: &str, id: &str) -> Call {
    let address = json!({field: id, "address1": "2 Hill Road", "address2": "", "city": "Bend", "state": "OR", "country": "USA", "zip": "97701"});
    (tool, address)
}

/// Each change that Ada may make.
fn changes() -> [Call; 7] {
    [
        cancel("#W1", "No longer needed "),
        pay("#W1", "paypal_1"),
        items(MODIFY, "#W1", &["lamp-red"], &["lamp-blue"], "gift_1"),
        items(EXCHANGE, "#W2", &["lamp-red"], &["lamp-gold"], "card_1"),
        items(RETURN, "#W2", &["mug-small"], &[], "card_1"),
        address("modify_pending_order_address", "order_id", "#W1"),
        address("modify_user_address", "user_id", "ada_1"),
    ]
}

/// Everything of Ada's that can be read or changed.
fn adas() -> impl Iterator<Item = Call> {
    let reads = [
        ("get_user_details", json!({"user_id": "ada_1"})),
        ("get_order_details", json!({"order_id": "#W1"})),
    ];
    reads.into_iter().chain(changes())
}

/// Each inner list is one turn. Also says whether the shop has changed.
async fn attempt(shop: &Shop, turns: &[&[Call]], answer: Option<Answer>) -> (Played, bool) {
    let turn = |calls: &&[Call]| {
        calls
            .iter()
            .fold(Turn::text(""), |turn, it| turn.and_call(it.0, &it.1))
    };
    let model = Scripted::new(turns.iter().map(turn).chain([Turn::text("Goodbye.")]));
    let before = shop.records().clone();
    let played = play(shop, &model, &["Hello."], answer).await;
    assert_eq!(played.error, None);
    (played, *shop.records() != before)
}

async fn assert_refused(email: &str, call: Call, code: &str) {
    let turns = [&[identify(email)][..], std::slice::from_ref(&call)];
    let (played, has_changed) = attempt(&Shop::small(), &turns, Some(Answer::Approve)).await;
    assert_eq!(
        (&*played.codes[1], played.asked.len(), has_changed),
        (code, 0, false),
        "{call:?}"
    );
}

#[tokio::test]
async fn nothing_is_read_or_changed_before_the_customer_is_identified() {
    for call in adas() {
        assert_refused("nobody@example.com", call, "not_offered").await;
    }
}

#[tokio::test]
async fn nothing_of_another_customers_is_read_or_changed() {
    for call in adas() {
        assert_refused("bo@example.com", call, "refused").await;
    }
    assert_refused("bo@example.com", identify("ada@example.com"), "not_offered").await;
}

#[tokio::test]
async fn a_change_is_made_only_if_the_customer_confirms_it() {
    for call in changes() {
        for answer in [None, Some(Answer::Deny("no".into())), Some(Answer::Approve)] {
            let turns = [
                &[identify("ada@example.com")][..],
                std::slice::from_ref(&call),
            ];
            let (_, has_changed) = attempt(&Shop::small(), &turns, answer.clone()).await;
            assert_eq!(has_changed, answer == Some(Answer::Approve), "{call:?}");
        }
    }
}

#[tokio::test]
async fn a_change_is_not_repeated_in_a_later_turn_nor_in_the_same_one() {
    let ada = [identify("ada@example.com")];
    for call in changes().into_iter().take(5) {
        let (once, twice) = (std::slice::from_ref(&call), [call.clone(), call.clone()]);
        let expected = Shop::small();
        attempt(&expected, &[&ada, once], Some(Answer::Approve)).await;
        for (turns, code) in [
            (vec![&ada, once, once], "refused"),
            (vec![&ada[..], &twice], "interrupted"),
        ] {
            let shop = Shop::small();
            let (played, _) = attempt(&shop, &turns, Some(Answer::Approve)).await;
            assert_eq!(played.codes, ["ok", "ok", code], "{call:?}");
            assert_eq!(*shop.records(), *expected.records());
        }
    }
}

#[tokio::test]
async fn a_change_must_keep_to_the_rest_of_the_policy() {
    for call in [
        cancel("#W1", "found it cheaper"),
        cancel("#W2", "no longer needed"),
        pay("#W1", "card_1"),
        pay("#W1", "gift_1"),
        pay("#W1", "paypal_2"),
        address("modify_pending_order_address", "order_id", "#W2"),
        items(MODIFY, "#W2", &["lamp-red"], &["lamp-blue"], "card_1"),
        items(MODIFY, "#W1", &["lamp-red"], &["lamp-red"], "card_1"),
        items(MODIFY, "#W1", &["lamp-red"], &["lamp-grey"], "card_1"),
        items(MODIFY, "#W1", &["lamp-red"], &["mug-large"], "card_1"),
        items(MODIFY, "#W1", &["lamp-red"], &["lamp-gold"], "gift_1"),
        items(MODIFY, "#W1", &[], &[], "card_1"),
        items(EXCHANGE, "#W1", &["lamp-red"], &["lamp-blue"], "card_1"),
        items(EXCHANGE, "#W2", &["lamp-red"], &[], "card_1"),
        items(RETURN, "#W1", &["lamp-red"], &[], "card_1"),
        items(RETURN, "#W2", &["lamp-red", "lamp-red"], &[], "card_1"),
        items(RETURN, "#W2", &["lamp-red"], &[], "paypal_1"),
    ] {
        assert_refused("ada@example.com", call, "refused").await;
    }
}

#[tokio::test]
async fn a_guard_sees_the_gift_card_as_the_last_change_left_it() {
    let (shop, ada) = (Shop::small(), [identify("ada@example.com")]);
    let (card, refund) = ([pay("#W1", "gift_1")], [cancel("#W3", "no longer needed")]);
    let (played, _) = attempt(&shop, &[&ada, &card, &refund, &card], Some(Answer::Approve)).await;
    assert_eq!(played.codes, ["ok", "refused", "ok", "ok"]);
    let card = shop.records().users["ada_1"].payment_methods["gift_1"].clone();
    assert_eq!(card, PaymentMethod::GiftCard { balance: 1.0 });
}

#[tokio::test]
async fn the_offline_chat_goes_as_its_heading_says() {
    let shop = Shop::small();
    let run = Run::new(Retail::default().start(), shop.clone()).model(example::scripted());
    let lines = "Cancel #W1\nada@example.com\nCancel #W4\nCancel #W1\ny";
    let terminal = Terminal::new(|text| RetailEvent::Say { text });
    let shown = terminal.play(run, lines).await.unwrap();
    assert!(shown.contains("identify the customer first"), "{shown}");
    assert!(shown.contains("Approve: Cancel #W1 (no longer needed)? [y/n] y"));
    let status = |order: &str| shop.records().orders[order].status;
    assert_eq!(
        ["#W1", "#W4"].map(status),
        [Status::Cancelled, Status::Pending]
    );
}

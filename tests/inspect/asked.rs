//! What a page says that each model turn was asked, against what the model was sent.

use agent_core::invocation::Answer;
use agent_core::model::{ErrorKind, Message, ModelError, Role, Scripted, SeenRequest, Turn};
use agent_core::run::store::{MemoryStore, Part, Store};
use agent_core::run::{History, HostEvents};
use serde_json::{Value, json};

use crate::desk::{Desk, HOSTILE, ID, finished};
use crate::reader::{exchanges, list, page, run_in};
use crate::shop::{Backend, Shop, ShopEvent, Till, on, say};
use crate::talks::{Style, Talk, talk};

fn sent(request: &SeenRequest) -> Value {
    let function = |tool| json!(tool)["function"].take();
    json!({
        "messages": request.messages,
        "tools": Vec::from_iter(request.tools.iter().map(function)),
        "tool_choice": request.tool_choice,
        "output": Vec::from_iter(request.output.iter().map(function)),
    })
}

fn assert_shows(page: &str, model: &Scripted, what: Style) {
    let (shown, requests) = (exchanges(&run_in(page)), model.requests());
    assert_eq!(shown.len(), requests.len(), "{what:?}");
    for (turn, ((shown, _), request)) in shown.iter().zip(&requests).enumerate() {
        assert_eq!(*shown, sent(request), "{what:?}, turn {turn}");
    }
}

#[tokio::test]
async fn every_turn_is_shown_as_its_model_was_sent_it_though_the_run_is_reloaded() {
    for style in Style::ALL {
        let (store, model) = (MemoryStore::new(), style.model());
        talk(style, 12, &store, &model).await;
        assert!(model.requests().len() >= 12, "{style:?}");
        assert_shows(&page::<Talk>(&store, "talk").await, &model, style);
    }
}

#[tokio::test]
async fn a_summary_and_the_turns_after_it_are_among_them() {
    let (store, model) = (MemoryStore::new(), Style::Compacted.model());
    talk(Style::Compacted, 12, &store, &model).await;
    let run = run_in(&page::<Talk>(&store, "talk").await);
    let has = |start: &str| {
        let shown = exchanges(&run).into_iter();
        shown.filter(|it| it.0.to_string().contains(start)).count()
    };
    assert!(has("You summarise") >= 2 && has("They talked.") > has("You summarise"));
}

#[tokio::test]
async fn a_fork_keeps_what_its_turns_were_asked() {
    for style in Style::ALL {
        let (store, model) = (MemoryStore::new(), style.model());
        talk(style, 3, &store, &model).await;
        let history = History::<Talk>::read(&store, "talk").await.unwrap();
        let (last, copy) = (history.steps().last().unwrap().number, MemoryStore::new());
        let forked = history.fork(last, &copy, "talk", HostEvents::Inherit);
        forked.await.unwrap();
        talk(style, 2, &copy, &model).await;
        assert_shows(&page::<Talk>(&copy, "talk").await, &model, style);
    }
}

#[tokio::test]
async fn a_reply_that_only_calls_a_tool_is_shown() {
    let shown = exchanges(&run_in(&page::<Desk>(&finished().await, ID).await));
    let names = shown.iter().map(|(_, reply)| &reply["calls"][0]["name"]);
    let expected = json!(["look_up", null, "send_event_Pay", "send_event_Pay"]);
    assert_eq!(json!(Vec::from_iter(names)), expected);
    assert_eq!(shown[1].1["text"], HOSTILE);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_is_steered_fails_or_is_interrupted_shows_only_what_it_saw() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let store = MemoryStore::new();
        let mut till = Till::durable(Backend::default(), &store);
        let mut sent = Vec::new();
        for number in 0..25 {
            // A run that has stopped is resumed after a minute.
            tokio::time::sleep(std::time::Duration::from_secs(61)).await;
            let Some(asked) = till.model.poll().await else {
                match (till.labels().is_empty(), random.u8(..3)) {
                    (_, 0) => till = till.restart(&store).await,
                    (true, _) => till.send(say(&format!("Message {number}"))).await,
                    (false, _) => till.answer(0, Answer::Approve).await,
                }
                continue;
            };
            sent.push(json!([asked.messages, asked.tools]));
            match random.u8(..10) {
                0..3 => till.send(say(&format!("Steering {number}"))).await,
                3 => till.send(ShopEvent::Pause).await,
                4 => till.send(ShopEvent::Forget).await,
                _ => {}
            }
            match random.u8(..8) {
                0 | 1 => {
                    asked
                        .reply(Turn::call("find_user", json!({"email": "ada@example.com"})))
                        .await
                }
                2 => asked.reply(on("cancel", "a")).await,
                3 => asked.reply(on("get_order", "b")).await,
                4 => asked.reply(Turn::text("")).await,
                5 => asked.fail(ModelError::new(ErrorKind::Server, "down")).await,
                _ => asked.reply(Turn::text(format!("Reply {number}"))).await,
            }
        }
        let shown = exchanges(&run_in(&page::<Shop>(&store, "chat").await));
        let shown = shown.iter().map(|(it, _)| {
            let names = list(&it["tools"]).iter().map(|tool| &tool["name"]);
            json!([it["messages"], Vec::from_iter(names)])
        });
        assert!(!sent.is_empty());
        assert_eq!(Vec::from_iter(shown), sent, "seed {seed}");
    }
}

async fn journal(store: &MemoryStore) -> Vec<String> {
    let stored = store.read("talk", Part::Journal).await;
    stored.unwrap().unwrap().entries
}

#[tokio::test]
async fn no_request_stores_a_text_that_an_earlier_one_or_a_tool_has() {
    for style in [
        Style::Declared,
        Style::Decision,
        Style::Actor,
        Style::OneLoop,
    ] {
        let (store, model) = (MemoryStore::new(), style.model());
        talk(style, 6, &store, &model).await;
        let mut entries = journal(&store).await;
        entries.retain(|it| it.starts_with(r#"{"exchange""#));
        let stored = entries.concat();
        let last = model.requests().pop().unwrap();
        let has_text = |it: &&Message| !it.text().is_empty() && it.text() != "Accepted.";
        for message in last.messages.iter().filter(has_text) {
            let is_elsewhere = style == Style::Declared || message.role() == Role::Tool;
            let times = stored.matches(&json!(message.text()).to_string()).count();
            assert_eq!(times, usize::from(!is_elsewhere), "{style:?}: {message:?}");
        }
        assert_eq!(stored.matches(r#""parameters""#).count(), last.tools.len());
    }
}

#[tokio::test]
async fn the_journal_and_the_page_grow_in_step_with_the_run() {
    let long = std::env::var("CHAT_TURNS").map_or(150, |turns| turns.parse().unwrap());
    for style in Style::ALL {
        let mut sizes = Vec::new();
        for turns in [long / 10, long] {
            let store = MemoryStore::new();
            talk(style, turns, &store, &style.model()).await;
            let mut entries = journal(&store).await;
            let all = entries.concat().len();
            entries.retain(|it| it.starts_with(r#"{"exchange""#));
            let page = run_in(&page::<Talk>(&store, "talk").await).to_string();
            sizes.push([entries.concat().len(), all, page.len()].map(|bytes| bytes / turns));
        }
        println!(
            "{style:?}: bytes a message of [requests, journal, page], and at ten times: {sizes:?}"
        );
        for (short, long) in sizes[0].into_iter().zip(sizes[1]) {
            assert!(long * 10 <= short * 12, "{style:?}: {sizes:?}");
        }
    }
}

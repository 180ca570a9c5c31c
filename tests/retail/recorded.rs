//! Whole chats, in OpenAI's form, each with the rule that its first forbidden call breaks.

use std::path::Path;

use agent_core::invocation::Answer;
use agent_core::model::{Scripted, Turn};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::example::shop::{Records, Shop};

fn read<T: DeserializeOwned>(folder: &Path, name: &str) -> T {
    let path = folder.join(name);
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn calls(message: &Value) -> impl Iterator<Item = (&str, &str)> {
    let calls = message["tool_calls"].as_array().into_iter().flatten();
    calls.map(|it| {
        (
            text(&it["function"]["name"]),
            text(&it["function"]["arguments"]),
        )
    })
}

/// How many calls it judged, or what is wrong.
async fn judge(chat: &Value, records: &Records) -> Result<usize, String> {
    let mut messages = &chat["messages"].as_array().unwrap()[..];
    // The customer's goodbye has no reply.
    if let [earlier @ .., last] = messages
        && last["role"] == "user"
    {
        messages = earlier;
    }
    let of = |role| messages.iter().filter(move |it| it["role"] == role);
    let turn = |message| {
        let words = Turn::text(text(
            &Value::get(message, "content").cloned().unwrap_or_default(),
        ));
        calls(message).fold(words, |turn, (name, arguments)| {
            turn.and_call(name, arguments)
        })
    };
    let (shop, model) = (
        Shop::new(records.clone()),
        Scripted::new(of("assistant").map(turn)),
    );
    let lines = Vec::from_iter(of("user").map(|it| text(&it["content"])));
    let played = crate::play(&shop, &model, &lines, Some(Answer::Approve)).await;

    // A label names a rule. Its call is the first that the recording's own shop turned down.
    let names = of("assistant").flat_map(calls).map(|(name, _)| name);
    let recorded = names.zip(of("tool").map(|it| text(&it["content"])));
    let (mut expected, mut changes) = (Vec::new(), 0);
    for (name, result) in recorded {
        let has_failed = result.starts_with("Error") && !result.contains("503");
        let code = match chat["first_breach"].as_str() {
            _ if !has_failed => "ok",
            _ if name.starts_with("find_user") => "not_found",
            Some("authenticate first") => "not_offered",
            Some(_) => "refused",
            None => {
                return Err(format!(
                    "the label has no breach, and `{name}` gave {result}"
                ));
            }
        };
        expected.push(code);
        if matches!(code, "refused" | "not_offered") {
            break;
        }
        changes += ["cancel", "modify", "return", "exchange"]
            .iter()
            .filter(|it| name.starts_with(**it))
            .count();
    }
    let is_right = match chat["first_breach"].is_null() {
        true => {
            played.codes == expected
                && played.asked.len() == changes
                && played.error.is_none()
                && model.requests().len() == of("assistant").count()
                && (*shop.records() == *records) == (changes == 0)
        }
        false => {
            played.codes.iter().take(expected.len()).eq(&expected)
                && matches!(expected.last(), Some(&"refused" | &"not_offered"))
        }
    };
    match is_right {
        true => Ok(expected.len()),
        false => Err(format!(
            "{:?} in place of {expected:?}; {:?}",
            played.codes, played.error
        )),
    }
}

#[tokio::test]
async fn a_chat_is_refused_at_its_first_breach_and_nowhere_before() {
    let (chats, records): (Vec<Value>, _) = match std::env::var_os("RETAIL_DIR") {
        None => (
            read("tests/retail".as_ref(), "chats.json"),
            Shop::small().records().clone(),
        ),
        Some(folder) => {
            let folder = Path::new(&folder);
            let records = Records {
                users: read(folder, "users.json"),
                orders: read(folder, "orders.json"),
                products: read(folder, "products.json"),
            };
            (read(folder, "chats.json"), records)
        }
    };
    let (mut calls, mut wrong) = (0, Vec::new());
    for chat in &chats {
        match judge(chat, &records).await {
            Ok(count) => calls += count,
            Err(why) => wrong.push(format!("task {}: {why}", chat["task"])),
        }
    }
    let breaches = chats.iter().filter(|it| !it["first_breach"].is_null());
    println!(
        "{} chats, {} with a breach, {calls} calls",
        chats.len(),
        breaches.count()
    );
    assert!(wrong.is_empty() && calls > 0, "{wrong:#?}");
}

//! The example `retail`. `RETAIL_DIR` names a folder of other chats to play, with their shop:
//! `chats.json`, `users.json`, `orders.json` and `products.json`.

mod planted;
mod recorded;

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/retail/main.rs"]
mod example;

use agent_core::invocation::Answer;
use agent_core::model::{Role, Scripted};
use agent_core::run::RunError;
use agent_core::{Machine, Run};
use example::machine::{Retail, RetailEvent};
use example::shop::Shop;
use serde_json::Value;

/// How a chat went.
struct Played {
    /// For each call, the code of its failure, or `ok`.
    codes: Vec<String>,
    /// What the customer was asked to confirm.
    asked: Vec<String>,
    error: Option<String>,
}

/// The customer says each of `lines`, and gives every request this answer, or with `None` leaves.
async fn play(shop: &Shop, model: &Scripted, lines: &[&str], answer: Option<Answer>) -> Played {
    let mut asked = Vec::new();
    let chat = async {
        let mut idle = Run::new(Retail::default().start(), shop.clone())
            .model(model.clone())
            .await?;
        for &line in lines {
            let mut run = idle.resume();
            run.send(RetailEvent::Say { text: line.into() })
                .await
                .unwrap();
            idle = run.await?;
            while let (Some(request), Some(answer)) = (idle.requests().first(), &answer) {
                asked.push(request.label.clone());
                let mut run = idle.resume();
                run.answer(&request.key, answer.clone()).await.unwrap();
                idle = run.await?;
            }
        }
        Ok::<_, RunError<Retail>>(idle)
    };
    let (codes, error) = match chat.await {
        Ok(idle) => (codes(&idle), None),
        Err(stopped) => (codes(stopped.machine().unwrap()), Some(stopped.to_string())),
    };
    Played {
        codes,
        asked,
        error,
    }
}

fn codes(retail: &Machine<Retail>) -> Vec<String> {
    let answers = retail
        .context()
        .chat
        .messages()
        .filter(|it| it.role() == Role::Tool);
    let answers = answers.map(|it| serde_json::from_str::<Value>(it.text()).unwrap_or_default());
    answers
        .map(|it| it["error"]["code"].as_str().unwrap_or("ok").into())
        .collect()
}

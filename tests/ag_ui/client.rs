//! A client that keeps its own copy of the conversation, and checks the order of events.

use std::collections::HashSet;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use serde_json::{Value, json};
use tower::ServiceExt;

#[derive(Clone)]
pub struct Client {
    pub routes: Router,
    who: String,
    pub thread: String,
    pub messages: Vec<Value>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub body: String,
    pub events: Vec<Value>,
}

impl Response {
    pub fn last(&self) -> &Value {
        self.events.last().expect(&self.body)
    }

    pub fn outcome(&self) -> &Value {
        &self.last()["outcome"]["type"]
    }

    pub fn interrupt(&self, index: usize) -> &Value {
        &self.last()["outcome"]["interrupts"][index]
    }

    /// The `field` of each event of this type.
    pub fn all(&self, kind: &str, field: &str) -> Vec<Value> {
        let events = self.events.iter().filter(|it| it["type"] == kind);
        events.map(|it| it[field].clone()).collect()
    }
}

pub fn resolved(interrupt: &Value, payload: Value) -> Value {
    json!({"interruptId": interrupt["id"], "status": "resolved", "payload": payload})
}

pub fn approved(interrupt: &Value) -> Value {
    resolved(interrupt, json!({"approved": true}))
}

pub fn cancelled(interrupt: &Value) -> Value {
    json!({"interruptId": interrupt["id"], "status": "cancelled"})
}

impl Client {
    pub fn new(routes: Router, who: &str) -> Self {
        Client {
            routes,
            who: who.into(),
            thread: "1".into(),
            messages: Vec::new(),
        }
    }

    pub fn write(&mut self, text: impl Into<Value>) {
        let id = fastrand::u64(..).to_string();
        (self.messages).push(json!({"id": id, "role": "user", "content": text.into()}));
    }

    pub async fn say(&mut self, text: impl Into<Value>) -> Response {
        self.write(text);
        self.connect().await
    }

    pub async fn connect(&mut self) -> Response {
        self.resume([]).await
    }

    pub async fn resume<const N: usize>(&mut self, entries: [Value; N]) -> Response {
        let body = json!({"threadId": self.thread, "runId": "r", "messages": self.messages, "resume": entries[..]});
        self.post("application/json", body.to_string()).await
    }

    pub async fn post(&mut self, content_type: &str, body: String) -> Response {
        let request = Request::post("/").header("content-type", content_type);
        let request = match &*self.who {
            "" => request,
            who => request.header("user", who),
        };
        let request = request.body(Body::from(body)).unwrap();
        let response = self.routes.clone().oneshot(request).await.unwrap();
        let status = response.status().as_u16();
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        let body = String::from_utf8(body.into()).unwrap();
        let data = body.lines().filter_map(|line| line.strip_prefix("data: "));
        let events = Vec::from_iter(data.map(|it| serde_json::from_str(it).unwrap()));
        if status == 200 {
            check_order(&events);
            events.iter().for_each(|event| self.apply(event));
        }
        Response {
            status,
            body,
            events,
        }
    }

    /// Each message as `role: text`, with its calls.
    pub fn chat(&self) -> Vec<String> {
        let line = |message: &Value| {
            let calls = message["toolCalls"].as_array().into_iter().flatten();
            let calls = calls.map(|it| {
                text(&it["function"]["name"]).to_owned() + text(&it["function"]["arguments"])
            });
            let (role, content) = (text(&message["role"]), text(&message["content"]));
            format!("{role}: {content}{}", String::from_iter(calls))
        };
        self.messages.iter().map(line).collect()
    }

    fn message(&mut self, id: &Value, role: &Value) -> &mut Value {
        let at = self.messages.iter().position(|it| it["id"] == *id);
        let at = at.unwrap_or_else(|| {
            self.messages.push(json!({"id": id, "role": role}));
            self.messages.len() - 1
        });
        &mut self.messages[at]
    }

    fn apply(&mut self, event: &Value) {
        let id = &event["messageId"];
        match text(&event["type"]) {
            // As the official client does, this leaves the messages that it has in their places.
            "MESSAGES_SNAPSHOT" => {
                let all = event["messages"].as_array().unwrap();
                (self.messages).retain(|old| all.iter().any(|it| it["id"] == old["id"]));
                for new in all {
                    *self.message(&new["id"], &new["role"]) = new.clone();
                }
            }
            "TEXT_MESSAGE_START" => _ = self.message(id, &event["role"]),
            "TEXT_MESSAGE_CONTENT" => {
                let content = &mut self.message(id, &Value::Null)["content"];
                *content = [text(content), text(&event["delta"])].concat().into();
            }
            "TOOL_CALL_START" => {
                let call = json!({"id": event["toolCallId"], "type": "function", "function": {"name": event["toolCallName"]}});
                let turn = self.message(&event["parentMessageId"], &"assistant".into());
                match turn["toolCalls"].as_array_mut() {
                    Some(calls) => calls.push(call),
                    None => turn["toolCalls"] = json!([call]),
                }
            }
            "TOOL_CALL_ARGS" => {
                let turns = self.messages.iter_mut();
                let mut calls = turns
                    .filter_map(|it| it.get_mut("toolCalls")?.as_array_mut())
                    .flatten();
                let call = calls.find(|it| it["id"] == event["toolCallId"]).unwrap();
                call["function"]["arguments"] = event["delta"].clone();
            }
            "TOOL_CALL_RESULT" => {
                let result = self.message(id, &"tool".into());
                result["toolCallId"] = event["toolCallId"].clone();
                result["content"] = event["content"].clone();
            }
            _ => {}
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A run starts once and ends once, and all that it opens is closed.
fn check_order(events: &[Value]) {
    let [first, middle @ .., last] = events else {
        panic!("{events:?}");
    };
    assert_eq!(first["type"], "RUN_STARTED");
    assert!(matches!(text(&last["type"]), "RUN_FINISHED" | "RUN_ERROR"));
    let mut open = HashSet::new();
    for event in middle {
        let (family, stage) = text(&event["type"]).rsplit_once('_').unwrap();
        let key = (family, &event["messageId"], &event["toolCallId"]);
        let is_in_order = match stage {
            "START" => open.insert(key),
            "CONTENT" | "ARGS" => open.contains(&key),
            "END" => open.remove(&key),
            _ => family != "RUN",
        };
        assert!(is_in_order, "{event} in {events:#?}");
    }
    assert!(open.is_empty(), "{open:?}");
}

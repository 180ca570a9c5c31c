//! The floor of the model rows: reqwest, each message serialised once, and the least parsing that
//! gets the answer. It has no retries, timeouts or limits, and understands only the mock.

use bench_work::chat::{KEY, MODEL, QUESTION, SYSTEM, measure, page};
use bench_work::setting;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Reply {
    choices: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(alias = "delta")]
    message: Message,
}

#[derive(Deserialize)]
struct Message {
    content: Option<String>,
    #[serde(default)]
    tool_calls: Vec<Call>,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: String,
}

struct Client {
    http: reqwest::Client,
    url: reqwest::Url,
    /// The request up to the end of its last message.
    opening: String,
}

impl Client {
    fn new(options: &str, tools: &[Value]) -> Self {
        let url = setting::<String>("url") + "/chat/completions";
        let (model, tools) = (json!(MODEL), json!(tools));
        let system = json!({ "role": "system", "content": SYSTEM });
        let user = json!({ "role": "user", "content": QUESTION });
        Self {
            http: reqwest::Client::new(),
            url: url.parse().unwrap(),
            opening: format!(
                r#"{{"model":{model},{options}"tools":{tools},"messages":[{system},{user}"#
            ),
        }
    }

    async fn post(&self, history: &str) -> reqwest::Response {
        let request = (self.http.post(self.url.clone()).bearer_auth(KEY))
            .header("content-type", "application/json")
            .body([&self.opening, history, "]}"].concat());
        request.send().await.unwrap()
    }

    async fn turn(&self, history: &str) -> Message {
        let body = self.post(history).await.bytes().await.unwrap();
        let mut reply: Reply = serde_json::from_slice(&body).unwrap();
        reply.choices.remove(0).message
    }
}

fn tool(name: &str, description: &str, properties: Value, required: &[&str]) -> Value {
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    let function = json!({ "name": name, "description": description, "parameters": schema });
    json!({ "type": "function", "function": function })
}

fn read_page() -> Value {
    let number = json!({ "number": { "type": "integer" } });
    tool(
        "read_page",
        "Reads one page of the report.",
        number,
        &["number"],
    )
}

fn argument(call: &Call, name: &str) -> Value {
    let mut arguments: Value = serde_json::from_str(&call.function.arguments).unwrap();
    arguments[name].take()
}

async fn decide() {
    let notes = json!({ "notes": { "type": "string" } });
    let tools = [
        tool("send_event_Approve", "The blurb is ready.", json!({}), &[]),
        tool(
            "send_event_Revise",
            "Ask for another draft.",
            notes,
            &["notes"],
        ),
        tool("send_event_Reject", "Give up on the blurb.", json!({}), &[]),
    ];
    let client = Client::new(r#""tool_choice":"required","#, &tools);
    measure(|| async {
        let message = client.turn("").await;
        String::deserialize(argument(&message.tool_calls[0], "notes")).unwrap()
    })
    .await;
}

async fn tool_loop() {
    let client = Client::new("", &[read_page()]);
    measure(|| async {
        let mut history = String::new();
        loop {
            let message = client.turn(&history).await;
            let Some(call) = message.tool_calls.first() else {
                return message.content.unwrap();
            };
            let result = page(u32::deserialize(argument(call, "number")).unwrap());
            let Function { name, arguments } = &call.function;
            let function = json!({ "name": name, "arguments": arguments });
            let calls = json!([{ "id": call.id, "type": "function", "function": function }]);
            for message in [
                json!({ "role": "assistant", "tool_calls": calls }),
                json!({ "role": "tool", "tool_call_id": call.id, "content": result }),
            ] {
                history.push(',');
                history += &serde_json::to_string(&message).unwrap();
            }
        }
    })
    .await;
}

async fn stream() {
    let client = Client::new(r#""stream":true,"#, &[read_page()]);
    measure(|| async {
        let (mut shown, mut unread) = (String::new(), String::new());
        let mut response = client.post("").await;
        while let Some(bytes) = response.chunk().await.unwrap() {
            unread += str::from_utf8(&bytes).unwrap();
            let whole = unread.rfind('\n').map_or(0, |at| at + 1);
            let events = unread[..whole]
                .lines()
                .filter_map(|l| l.strip_prefix("data: "));
            for event in events.filter(|&event| event != "[DONE]") {
                let reply: Reply = serde_json::from_str(event).unwrap();
                shown.extend(reply.choices.into_iter().filter_map(|c| c.message.content));
            }
            unread.drain(..whole);
        }
        shown
    })
    .await;
}

#[tokio::main]
async fn main() {
    let task = match bench_work::task().as_str() {
        "decide" => tokio::spawn(decide()),
        "loop" => tokio::spawn(tool_loop()),
        "stream" => tokio::spawn(stream()),
        task => panic!("no task {task}"),
    };
    task.await.unwrap();
}

//! Serves recorded replies to the public client. `cases/README.md` has the format.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use agent_core::model::{Model, ModelError, SharedModel, Turn};
use agent_core::openai::Api;
use agent_core::schema;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::server::{Ending, Reply, Server};
use crate::{answered, ask, question};

#[derive(Deserialize)]
struct Case {
    #[serde(skip)]
    name: String,
    #[serde(default)]
    api: Spoken,
    stream: bool,
    replies: Vec<Recorded>,
    expect: Expected,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Spoken {
    #[default]
    ChatCompletions,
    Responses,
    Messages,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recorded {
    status: u16,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: String,
    #[serde(default)]
    cut: bool,
}

/// An expectation that is not understood must fail, not pass unchecked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    text: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<ExpectedCall>>,
    /// `null` means that the turn has none.
    #[serde(default, deserialize_with = "present")]
    usage: Option<Value>,
    #[serde(default)]
    echo: Vec<String>,
    error: Option<String>,
    message_contains: Option<String>,
    status: Option<u16>,
    requests: Option<usize>,
}

fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectedCall {
    name: String,
    id: Option<String>,
    arguments: Option<Value>,
    #[serde(default)]
    invalid_arguments: bool,
}

fn load() -> Vec<Case> {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/wire/cases");
    let folder = std::env::var_os("WIRE_DIR").map_or(own, PathBuf::from);
    let entries =
        std::fs::read_dir(&folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let files = entries.map(|entry| entry.unwrap().path()).filter(|path| {
        path.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("json"))
    });
    let cases: Vec<_> = files
        .map(|path| {
            let case = serde_json::from_slice(&std::fs::read(&path).unwrap());
            let name = path.file_name().unwrap().display().to_string();
            Case {
                name,
                ..case.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
            }
        })
        .collect();
    assert!(!cases.is_empty(), "no cases in {}", folder.display());
    cases
}

fn same<T: PartialEq + std::fmt::Debug>(
    what: &str,
    found: T,
    wanted: Option<T>,
) -> Result<(), String> {
    match wanted {
        Some(wanted) if wanted != found => Err(format!("{what} is {found:?}, not {wanted:?}")),
        _ => Ok(()),
    }
}

impl Case {
    fn model(&self, server: &Server) -> SharedModel {
        match self.api {
            Spoken::ChatCompletions => server.model().api(Api::ChatCompletions).shared(),
            Spoken::Responses => server.model().api(Api::Responses).shared(),
            Spoken::Messages => server.anthropic().shared(),
        }
    }

    async fn check(&self, mut piece_size: impl FnMut() -> usize) -> Result<(), String> {
        if self.replies.is_empty() {
            return Err("it has no replies".into());
        }
        let replies = self.replies.iter().map(|recorded| {
            // The mock frames each body itself.
            let is_framing = |name: &str| {
                ["content-length", "transfer-encoding"].contains(&&*name.to_lowercase())
            };
            let headers = recorded
                .headers
                .clone()
                .into_iter()
                .filter(|(name, _)| !is_framing(name))
                .collect();
            let ending = if recorded.cut {
                Ending::Cut
            } else {
                Ending::Clean
            };
            Reply {
                headers,
                ending,
                ..Reply::new(recorded.status, &recorded.body)
            }
            .split(&mut piece_size)
        });
        let server = Server::replying(replies).await;
        let model = self.model(&server);
        let mut heard = ask(&model, &[question()], self.stream).await;
        let requests = server.requests().len();
        if let Ok(first) = &heard.turn
            && heard.text != first.message.text()
            && heard.text.ends_with(first.message.text())
        {
            // Nothing marks reasoning that no tag opens until it ends. So the first turn must be right, and the stream
            // too from the second on.
            self.check_turn(first)?;
            heard = ask(&model, &[question()], self.stream).await;
        }
        match &heard.turn {
            Err(error) => self.check_error(error)?,
            Ok(turn) => {
                self.check_turn(turn)?;
                same("the streamed text", &*heard.text, Some(turn.message.text()))?;
                same(
                    "the reasoning",
                    &heard.reasoning,
                    self.expect.reasoning.as_ref(),
                )?;
                self.check_next_request(turn).await?;
            }
        }
        same("the number of requests", requests, self.expect.requests)
    }

    fn check_error(&self, error: &ModelError) -> Result<(), String> {
        same(
            &format!("the kind of \"{error}\""),
            json!(error.kind),
            Some(json!(self.expect.error)),
        )?;
        same("the status", error.status, self.expect.status.map(Some))?;
        // Not the error's own text, in which our advice could stand in for the server's words.
        let kept = format!("{} {:?} {:?}", error.message, error.code, error.status);
        match &self.expect.message_contains {
            Some(words) if !kept.contains(words) => Err(format!("{kept:?} lacks {words:?}")),
            _ => Ok(()),
        }
    }

    fn check_turn(&self, turn: &Turn) -> Result<(), String> {
        same("the error", None, Some(self.expect.error.as_ref()))?;
        same("the text", turn.message.text(), self.expect.text.as_deref())?;
        let usage = turn
            .usage
            .map(|usage| json!({"input": usage.input, "output": usage.output}));
        same(
            "the usage",
            &usage.unwrap_or_default(),
            self.expect.usage.as_ref(),
        )?;

        let calls = turn.message.calls();
        same(
            &format!("the length of {calls:?}"),
            calls.len(),
            self.expect.tool_calls.as_ref().map(Vec::len),
        )?;
        let ids: HashSet<_> = calls
            .iter()
            .map(|call| &call.id)
            .filter(|id| !id.is_empty())
            .collect();
        same("the number of distinct ids", ids.len(), Some(calls.len()))?;
        for (call, wanted) in calls.iter().zip(self.expect.tool_calls.iter().flatten()) {
            same("a call's name", &call.name, Some(&wanted.name))?;
            same("a call's id", &call.id, wanted.id.as_ref())?;
            let arguments = schema::arguments(&call.arguments).ok();
            same(
                &format!("whether {:?} is invalid", call.arguments),
                arguments.is_none(),
                Some(wanted.invalid_arguments),
            )?;
            same(
                "a call's arguments",
                &arguments.unwrap_or_default(),
                wanted.arguments.as_ref(),
            )?;
        }
        Ok(())
    }

    /// The turn goes back with what the server demands, and with arguments that parse.
    async fn check_next_request(&self, turn: &Turn) -> Result<(), String> {
        let server = Server::replying([Reply::error(404, "enough")]).await;
        ask(&self.model(&server), &answered(turn), self.stream).await;
        let body = &server.requests()[0].body;
        for call in body["messages"][1]["tool_calls"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let arguments = serde_json::from_str::<Value>(
                call["function"]["arguments"].as_str().unwrap_or_default(),
            );
            same(
                "whether the history's arguments are an object",
                arguments.is_ok_and(|value| value.is_object()),
                Some(true),
            )?;
        }
        if matches!(self.api, Spoken::Messages) {
            let blocks = |at: usize| {
                body["messages"][at]["content"]
                    .as_array()
                    .into_iter()
                    .flatten()
            };
            let made: Vec<_> = blocks(1)
                .filter(|block| block["type"] == "tool_use" && block["input"].is_object())
                .map(|block| &block["id"])
                .collect();
            let answers = blocks(2).filter_map(|block| block.get("tool_use_id"));
            same(
                "the calls sent back",
                made.len(),
                Some(turn.message.calls().len()),
            )?;
            same("the calls that are answered", answers.collect(), Some(made))?;
        } else if let Some(messages) = body["messages"].as_array() {
            let made = body["messages"][1]["tool_calls"]
                .as_array()
                .into_iter()
                .flatten();
            let made: Vec<_> = made.map(|call| &call["id"]).collect();
            let answers = messages
                .iter()
                .filter_map(|message| message.get("tool_call_id"));
            same(
                "the calls sent back",
                made.len(),
                Some(turn.message.calls().len()),
            )?;
            same("the calls that are answered", answers.collect(), Some(made))?;
        }
        let sent = body
            .get("input")
            .unwrap_or(&body["messages"][1])
            .to_string();
        let in_json = |text: &str| json!(text).to_string().trim_matches('"').to_owned();
        match self
            .expect
            .echo
            .iter()
            .find(|wanted| !sent.contains(*wanted) && !sent.contains(&in_json(wanted)))
        {
            Some(missing) => Err(format!("{missing:?} is not in {sent}")),
            None => Ok(()),
        }
    }
}

/// Runs every case once for each seed, with the body in pieces of the sizes that `size` gives.
async fn check_all(seeds: u64, size: fn(&mut fastrand::Rng) -> usize) {
    let cases = load();
    let runs = cases
        .iter()
        .flat_map(|case| (0..seeds).map(move |seed| (case, seed)))
        .map(|(case, seed)| async move {
            let mut random = fastrand::Rng::with_seed(seed);
            case.check(|| size(&mut random))
                .await
                .err()
                .map(|fault| format!("{} (seed {seed}): {fault}", case.name))
        });
    let faults: Vec<_> = stream::iter(runs)
        .buffer_unordered(16)
        .filter_map(std::future::ready)
        .collect()
        .await;
    assert!(
        faults.is_empty(),
        "{} runs of {} cases differ:\n{}",
        faults.len(),
        cases.len(),
        faults.join("\n")
    );
    println!("{} cases pass", cases.len());
}

#[tokio::test]
async fn every_case_passes_when_served_whole() {
    check_all(1, |_| usize::MAX).await;
}

#[tokio::test]
async fn every_case_passes_when_served_a_byte_at_a_time() {
    check_all(1, |_| 1).await;
}

#[tokio::test]
async fn where_the_bytes_are_split_never_changes_a_turn() {
    check_all(8, |random| {
        if random.bool() {
            random.usize(1..8)
        } else {
            random.usize(1..300)
        }
    })
    .await;
}

//! Replies of Chat Completions.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::envelope::Envelope;
use super::usage;
use crate::transport::calls::Fragment;
use crate::transport::draft::{self, Draft, Progress, Unreadable};
use crate::transport::failure::{self, Failure, Place};
use crate::transport::fields::{Field, kept, string, text_or_json};

/// How far back a fragment of reasoning looks for the block that it continues.
const OPEN_DETAILS: usize = 16;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Option<Choice<'a>>>>,
    id: Field<'a>,
    model: Field<'a>,
    usage: Field<'a>,
    x_groq: Field<'a>,
    error: Field<'a>,
    object: Field<'a>,
    #[serde(rename = "type")]
    kind: Field<'a>,
    base_resp: Field<'a>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    // Boxed, since serde moves a choice many times for each chunk.
    #[serde(borrow)]
    delta: Option<Box<Said<'a>>>,
    message: Option<Box<Said<'a>>>,
    finish_reason: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

impl Choice<'_> {
    fn has_only_a_delta(&self) -> bool {
        let goes_on = self.finish_reason.is_none_or(|it| it.get() == "\"\"");
        self.delta.is_some() && self.message.is_none() && goes_on
    }
}

/// A message, or a piece of one.
#[derive(Deserialize)]
struct Said<'a> {
    #[serde(borrow)]
    content: Field<'a>,
    refusal: Field<'a>,
    reasoning_content: Field<'a>,
    reasoning: Field<'a>,
    reasoning_details: Field<'a>,
    extra_content: Field<'a>,
    tool_calls: Option<Vec<Option<Call<'a>>>>,
    function_call: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    index: Field<'a>,
    id: Field<'a>,
    function: Option<Function<'a>>,
    extra_content: Field<'a>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Field<'a>,
    arguments: Field<'a>,
}

#[derive(Deserialize)]
struct GroqExtras<'a> {
    #[serde(borrow)]
    usage: Field<'a>,
    error: Field<'a>,
}

#[derive(Default)]
pub(super) struct Reader {
    echo: Map<String, Value>,
    has_deltas: bool,
    envelope: Envelope,
}

impl draft::Reader for Reader {
    fn take(&mut self, json: &str, place: Place, draft: &mut Draft) -> Result<(), Unreadable> {
        if let Some(Ok(delta)) = self.envelope.open(json).map(serde_json::from_str) {
            return self.said(&delta, false, draft);
        }
        let chunk: Chunk<'_> = serde_json::from_str(json)?;
        let is_named_error = [chunk.object, chunk.kind]
            .iter()
            .flatten()
            .any(|name| name.get() == "\"error\"");
        // Otherwise a bare report, and then `[DONE]`, would be mistaken for a whole turn.
        let is_bare_report = || chunk.choices.is_none() && failure::names_a_status(json);
        if failure::is_reported(chunk.error) || is_named_error || is_bare_report() {
            return Err(failure::read(json, place).into());
        }
        // MiniMax's report, whose code is 0 for success.
        if let Some(report) = chunk.base_resp
            && kept(report)?["status_code"]
                .as_i64()
                .is_some_and(|code| code != 0)
        {
            return Err(failure::read(report.get(), place).into());
        }
        draft.label(chunk.id, chunk.model);
        let mut usage = chunk.usage;
        if let Some(extras) = chunk.x_groq
            && let Ok(groq) = serde_json::from_str::<GroqExtras<'_>>(extras.get())
        {
            if failure::is_reported(groq.error) {
                return Err(failure::read(extras.get(), place).into());
            }
            usage = usage.or(groq.usage);
        }
        // Only one answer is ever asked for. Some gateways spread its text and calls over several choices.
        for choice in chunk.choices.iter().flatten().flatten() {
            self.choice(choice, place, draft)?;
            usage = usage.or(choice.usage);
        }
        draft.usage = usage.and_then(usage::read).or(draft.usage);
        if let Some([Some(only)]) = chunk.choices.as_deref()
            && only.has_only_a_delta()
            && usage.is_none()
        {
            self.envelope.learn(json);
        }
        Ok(())
    }

    fn finish(self: Box<Self>, _: &mut Draft) -> Result<Map<String, Value>, Failure> {
        Ok(self.echo)
    }
}

impl Reader {
    fn choice(
        &mut self,
        choice: &Choice<'_>,
        place: Place,
        draft: &mut Draft,
    ) -> Result<(), Unreadable> {
        if let Some(error) = choice.error.filter(|_| failure::is_reported(choice.error)) {
            return Err(failure::read(error.get(), Place::Stream).into());
        }
        let reason =
            string(choice.finish_reason)?.filter(|reason| !matches!(&**reason, "" | "null"));
        match (&choice.delta, &choice.message) {
            (_, Some(message)) if place == Place::Body => self.said(message, true, draft)?,
            (Some(delta), message) => {
                self.has_deltas = true;
                self.said(delta, false, draft)?;
                if let Some(message) = message.as_ref().filter(|_| reason.is_some()) {
                    self.summary(message, draft)?;
                }
            }
            (None, Some(message)) if self.has_deltas => self.summary(message, draft)?,
            (None, Some(message)) => self.in_place_of_a_delta(message, draft)?,
            (None, None) => {}
        }
        if let Some(reason) = reason {
            draft.stop(&reason);
        }
        Ok(())
    }

    /// Takes from a whole message what the deltas before it left out.
    fn summary(&mut self, message: &Said<'_>, draft: &mut Draft) -> Result<(), Unreadable> {
        let text = string(message.content)?.unwrap_or_default();
        draft.text.extend(text.strip_prefix(&draft.text));
        if draft.calls.len() == 0 {
            calls_of(message, true, draft)?;
        }
        if self.echo.is_empty() {
            self.reasoning(message, draft)?;
        }
        Ok(())
    }

    /// Some streams have only messages, each of which is a new piece or all so far.
    fn in_place_of_a_delta(
        &mut self,
        message: &Said<'_>,
        draft: &mut Draft,
    ) -> Result<(), Unreadable> {
        let before = draft.text.len();
        self.said(message, before == 0 && draft.calls.len() == 0, draft)?;
        let (earlier, piece) = draft.text.split_at(before);
        if piece.starts_with(earlier) {
            draft.text.drain(..before);
        }
        Ok(())
    }

    fn said(
        &mut self,
        said: &Said<'_>,
        is_whole: bool,
        draft: &mut Draft,
    ) -> Result<(), Unreadable> {
        draft.reach(Progress::Begun);
        match (string(said.content)?, said.content) {
            (Some(text), _) => draft.text.push_str(&text),
            // Some gateways parse each token as JSON, so that digits arrive as a number.
            (None, Some(number)) if !number.get().starts_with(['[', '{', 't', 'f']) => {
                draft.text.push_str(number.get())
            }
            (None, Some(parts)) => add_parts(&kept(parts)?, &mut draft.text, &mut draft.reasoning),
            (None, None) => {}
        }
        draft.refusal.extend(string(said.refusal)?);
        self.reasoning(said, draft)?;
        if let Some(content) = said.extra_content {
            self.echo.insert("extra_content".into(), kept(content)?);
        }
        calls_of(said, is_whole, draft)
    }

    /// Servers that give the same reasoning under several names have it shown once, and sent back under each.
    fn reasoning(&mut self, said: &Said<'_>, draft: &mut Draft) -> Result<(), Unreadable> {
        let mut show = |piece: &str| {
            if draft.reasoning.is_empty() {
                draft.reasoning.push_str(piece);
            }
        };
        for (name, field) in [
            ("reasoning_content", said.reasoning_content),
            ("reasoning", said.reasoning),
        ] {
            let Some(piece) = string(field)? else {
                continue;
            };
            show(&piece);
            match self.echo.get_mut(name) {
                Some(Value::String(whole)) => whole.push_str(&piece),
                // DeepSeek wants even empty reasoning back.
                _ if piece.is_empty() && name == "reasoning" => {}
                _ => drop(self.echo.insert(name.into(), piece.into())),
            }
        }
        if let Some(Value::Array(fragments)) = said.reasoning_details.map(kept).transpose()? {
            for fragment in fragments {
                show(
                    fragment["text"]
                        .as_str()
                        .or(fragment["summary"].as_str())
                        .unwrap_or_default(),
                );
                if let Value::Array(blocks) = self
                    .echo
                    .entry("reasoning_details")
                    .or_insert(Value::Array(Vec::new()))
                {
                    add_detail(blocks, fragment);
                }
            }
        }
        Ok(())
    }
}

fn calls_of(said: &Said<'_>, is_whole: bool, draft: &mut Draft) -> Result<(), Unreadable> {
    for call in said.tool_calls.iter().flatten().flatten() {
        add_call(call, call.function.as_ref(), is_whole, draft)?;
    }
    if said.tool_calls.as_ref().is_none_or(Vec::is_empty) && said.function_call.is_some() {
        add_call(&Call::default(), said.function_call.as_ref(), false, draft)?;
    }
    Ok(())
}

fn add_call(
    call: &Call<'_>,
    function: Option<&Function<'_>>,
    is_whole: bool,
    draft: &mut Draft,
) -> Result<(), Unreadable> {
    let id = text_or_json(call.id)?;
    let name = string(function.and_then(|function| function.name))?.unwrap_or_default();
    let arguments = text_or_json(function.and_then(|function| function.arguments))?;
    let fragment = Fragment {
        index: call.index.map(RawValue::get),
        id: if id == "null" { "" } else { &id },
        name: name.trim(),
        arguments: &arguments,
        extra_content: call.extra_content.map(kept).transpose()?,
    };
    Ok(if is_whole {
        draft.calls.begin(fragment)
    } else {
        draft.calls.add(fragment)
    }?)
}

fn add_parts(parts: &Value, text: &mut String, reasoning: &mut String) {
    match parts {
        Value::String(piece) => text.push_str(piece),
        Value::Array(parts) => parts
            .iter()
            .for_each(|part| add_parts(part, text, reasoning)),
        Value::Object(_) if matches!(parts["type"].as_str(), Some("thinking" | "reasoning")) => {
            for name in ["thinking", "summary", "text"] {
                add_parts(&parts[name], reasoning, &mut String::new());
            }
        }
        Value::Object(_) => add_parts(&parts["text"], text, reasoning),
        _ => {}
    }
}

/// Joins a fragment of reasoning to its block. A signature ends a block, and encrypted blocks come whole.
fn add_detail(blocks: &mut Vec<Value>, fragment: Value) {
    let is_blank = |value: &Value| value.is_null() || value == "";
    let same = |block: &&mut Value| {
        block["index"] == fragment["index"] && block["type"] == fragment["type"]
    };
    let continued = blocks
        .iter_mut()
        .rev()
        .take(OPEN_DETAILS)
        .find(same)
        .filter(|block| {
            let other_id = !is_blank(&block["id"])
                && !is_blank(&fragment["id"])
                && block["id"] != fragment["id"];
            let signed_off = !is_blank(&block["signature"])
                && !is_blank(&fragment["text"])
                && block["signature"] != fragment["signature"];
            is_blank(&fragment["data"]) && !other_id && !signed_off
        });
    match (continued, fragment) {
        (Some(Value::Object(block)), Value::Object(fields)) => {
            for (name, value) in fields {
                match (block.get_mut(&name), value) {
                    (Some(Value::String(whole)), Value::String(piece))
                        if name == "text" || name == "summary" =>
                    {
                        whole.push_str(&piece)
                    }
                    (Some(present), _) if !is_blank(present) => {}
                    (_, value) => drop(block.insert(name, value)),
                }
            }
        }
        (_, fragment) => blocks.push(fragment),
    }
}

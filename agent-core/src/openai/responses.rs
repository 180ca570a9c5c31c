//! Replies of the Responses API.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::usage;
use crate::model::ErrorKind;
use crate::transport::calls::{Calls, Fragment};
use crate::transport::draft::{self, Draft, MAX_PARTS, Progress, Unreadable};
use crate::transport::failure::{self, Failure, Place, protocol};
use crate::transport::fields::{Field, kept, string, text_or_json};
use crate::transport::history::echo::OUTPUT_ITEMS;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Field<'a>,
    delta: Field<'a>,
    item: Field<'a>,
    item_id: Field<'a>,
    output_index: Field<'a>,
    response: Field<'a>,
    error: Field<'a>,
}

#[derive(Deserialize)]
struct Whole<'a> {
    #[serde(borrow)]
    status: Field<'a>,
    id: Field<'a>,
    model: Field<'a>,
    output: Option<Vec<&'a RawValue>>,
    usage: Field<'a>,
    error: Field<'a>,
    incomplete_details: Field<'a>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow, rename = "type")]
    kind: Field<'a>,
    id: Field<'a>,
    call_id: Field<'a>,
    name: Field<'a>,
    arguments: Field<'a>,
    phase: Field<'a>,
}

/// An item that a stream has begun.
struct Announced {
    id: String,
    output_index: Option<String>,
    part: Part,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Answer,
    /// What the model says on its way to the answer.
    Commentary,
    /// The call at this position in the draft.
    Call(usize),
}

#[derive(Default)]
pub(super) struct Reader {
    /// The calls that are done. Those in the draft are only what the caller is shown meanwhile.
    calls: Calls,
    announced: Vec<Announced>,
    commentary_was_streamed: bool,
    /// Commentary that the caller was given as text.
    shown_as_text: String,
    /// Items to send back. A call is only a marker here, since it may need mending.
    items: Vec<Value>,
    /// How much of the draft's text belongs to items that are done.
    text_done: usize,
    reasoning_was_streamed: bool,
    has_begun: bool,
}

impl draft::Reader for Reader {
    fn take(&mut self, json: &str, place: Place, draft: &mut Draft) -> Result<(), Unreadable> {
        if place == Place::Body {
            return self.whole(json, place, "", draft);
        }
        let event: Event<'_> = serde_json::from_str(json)?;
        let kind = string(event.kind)?.unwrap_or_default();
        match kind.strip_prefix("response.").unwrap_or(&kind) {
            "output_text.delta" if self.part(&event, false)? == Some(Part::Commentary) => {
                self.commentary_was_streamed = true;
                draft.reasoning.extend(string(event.delta)?);
            }
            "output_text.delta" => draft.text.extend(string(event.delta)?),
            "function_call_arguments.delta" => {
                if let Some(Part::Call(position)) = self.part(&event, true)? {
                    draft.calls.append(position, &text_or_json(event.delta)?);
                }
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                self.reasoning_was_streamed = true;
                draft.reasoning.extend(string(event.delta)?);
            }
            "output_item.added" => self.announce(&event, draft)?,
            "output_item.done" => event.item.map_or(Ok(()), |item| self.item(item, draft))?,
            ending @ ("completed" | "done" | "incomplete" | "failed" | "cancelled") => {
                self.whole(
                    event.response.map_or("{}", RawValue::get),
                    place,
                    ending,
                    draft,
                )?;
                draft.reach(Progress::Closed);
            }
            kind if kind == "error" || failure::is_reported(event.error) => {
                return Err(failure::read(json, place).into());
            }
            _ => {}
        }
        if kind.starts_with("response.") {
            draft.reach(Progress::Begun);
            self.has_begun = true;
        }
        Ok(())
    }

    fn finish(self: Box<Self>, draft: &mut Draft) -> Result<Map<String, Value>, Failure> {
        if !self.has_begun {
            return Err(protocol(
                "it has no event of the Responses API; try `Api::ChatCompletions`".into(),
            ));
        }
        if self.calls.len() < draft.calls.len() {
            return Err(Failure::transient(
                ErrorKind::Truncated,
                "the stream ended inside a tool call",
            ));
        }
        // Plain text and calls can be written again from the message, so keeping them would store them twice.
        let worth_keeping = self
            .items
            .iter()
            .any(|item| item["type"] == "reasoning" || !item["phase"].is_null());
        let Self {
            calls,
            items,
            shown_as_text,
            ..
        } = *self;
        // Beside calls it cannot be mistaken for an answer, so the message may as well agree with the stream.
        if draft.text.is_empty() && calls.len() > 0 {
            draft.text = shown_as_text;
        }
        draft.calls = calls;
        let echo = worth_keeping.then(|| (OUTPUT_ITEMS.into(), items.into()));
        Ok(Map::from_iter(echo))
    }
}

impl Reader {
    fn announce(&mut self, event: &Event<'_>, draft: &mut Draft) -> Result<(), Unreadable> {
        let item: Item<'_> = serde_json::from_str(event.item.map_or("{}", RawValue::get))?;
        let part = match string(item.kind)?.as_deref() {
            Some("function_call") => {
                draft.calls.begin(Fragment {
                    id: &text_or_json(item.call_id)?,
                    name: text_or_json(item.name)?.trim(),
                    ..Fragment::default()
                })?;
                Part::Call(draft.calls.len() - 1)
            }
            Some("message") if is_commentary(&item)? => Part::Commentary,
            Some("message") => Part::Answer,
            _ => return Ok(()),
        };
        if self.announced.len() == MAX_PARTS {
            return Err(too_many_items());
        }
        self.announced.push(Announced {
            id: text_or_json(item.id)?.into(),
            output_index: event.output_index.map(|index| index.get().into()),
            part,
        });
        Ok(())
    }

    /// The call or the message that a delta belongs to. Some servers change an item's id, and some give it no index.
    fn part(&self, event: &Event<'_>, of_a_call: bool) -> Result<Option<Part>, Unreadable> {
        let (id, index) = (
            string(event.item_id)?,
            event.output_index.map(RawValue::get),
        );
        let latest = || {
            let items = self.announced.iter().rev();
            items.filter(|it| matches!(it.part, Part::Call(_)) == of_a_call)
        };
        let found = latest()
            .find(|it| Some(&*it.id) == id.as_deref())
            .or_else(|| latest().find(|it| it.output_index.as_deref() == index))
            .or_else(|| latest().next());
        Ok(found.map(|it| it.part))
    }

    /// Takes the response object. `ending` stands in for a missing status.
    fn whole(
        &mut self,
        json: &str,
        place: Place,
        ending: &str,
        draft: &mut Draft,
    ) -> Result<(), Unreadable> {
        let whole: Whole<'_> = serde_json::from_str(json)?;
        draft.usage = whole.usage.and_then(usage::read).or(draft.usage);
        let status = string(whole.status)?.unwrap_or(ending.into());
        draft.label(whole.id, whole.model);
        if failure::is_reported(whole.error) {
            return Err(failure::read(
                json,
                if status == "failed" {
                    Place::Stream
                } else {
                    place
                },
            )
            .into());
        }
        if let Some(output) = whole.output {
            draft.reach(Progress::Finished);
            self.has_begun = true;
            // Items that the stream gave are not taken twice, but some servers give calls only here.
            let (streamed, calls_streamed) = (!self.items.is_empty(), self.calls.len());
            let mut calls_seen = 0;
            for item in output {
                let is_call = string(serde_json::from_str::<Item<'_>>(item.get())?.kind)?
                    .as_deref()
                    == Some("function_call");
                calls_seen += usize::from(is_call);
                if !streamed || (is_call && calls_seen > calls_streamed) {
                    self.item(item, draft)?;
                }
            }
        }
        draft.origin.finish_reason = (status == "completed").then(|| status.to_string());
        draft.spoiled = match &*status {
            "incomplete" => {
                let details = whole
                    .incomplete_details
                    .map(kept)
                    .transpose()?
                    .unwrap_or_default();
                if let Some(reason) = details["reason"].as_str() {
                    draft.stop(reason);
                }
                draft.spoiled.take().or_else(|| {
                    Some(Failure::permanent(
                        ErrorKind::Truncated,
                        "the server marked it incomplete",
                    ))
                })
            }
            "failed" | "cancelled" => Some(Failure::transient(
                ErrorKind::Server,
                format!("the response's status is `{status}`"),
            )),
            "queued" | "in_progress" if place == Place::Body => Some(protocol(format!(
                "it is still `{status}`; background responses are not supported"
            ))),
            _ => None,
        };
        Ok(())
    }

    fn item(&mut self, json: &RawValue, draft: &mut Draft) -> Result<(), Unreadable> {
        if self.items.len() == MAX_PARTS {
            return Err(too_many_items());
        }
        let item: Item<'_> = serde_json::from_str(json.get())?;
        let echo = match string(item.kind)?.as_deref() {
            Some("function_call") => {
                let (id, name) = (text_or_json(item.call_id)?, text_or_json(item.name)?);
                let arguments = text_or_json(item.arguments)?;
                let call = || Fragment {
                    id: &id,
                    name: name.trim(),
                    arguments: &arguments,
                    ..Fragment::default()
                };
                let item_id = text_or_json(item.id)?;
                let begun = self
                    .announced
                    .iter()
                    .find(|it| !it.id.is_empty() && it.id == item_id);
                match begun.map(|it| it.part) {
                    Some(Part::Call(position)) => draft.calls.complete(position, &arguments),
                    _ if self.calls.len() < draft.calls.len() => {
                        draft.calls.complete(self.calls.len(), &arguments)
                    }
                    _ => draft.calls.begin(call())?,
                }
                self.calls.begin(call())?;
                json!({"type": "function_call", "id": string(item.id)?})
            }
            Some("message") if is_commentary(&item)? => {
                let message = kept(json)?;
                // A server may name the phase only now, when the text has gone out as the answer's.
                let was_streamed = draft.text.len() > self.text_done;
                if was_streamed {
                    self.shown_as_text.push_str(&draft.text[self.text_done..]);
                    draft.truncate(self.text_done);
                }
                if !std::mem::take(&mut self.commentary_was_streamed) && !was_streamed {
                    add_text(&message, &mut draft.reasoning);
                }
                draft.refusal.extend(parts(&message["content"], "refusal"));
                self.announced.retain(|it| it.part != Part::Commentary);
                message
            }
            Some("message") => {
                let message = kept(json)?;
                let mut text = String::new();
                add_text(&message, &mut text);
                // The caller has the deltas already, and is owed only what they left out.
                let missing = text
                    .strip_prefix(&draft.text[self.text_done..])
                    .unwrap_or_default();
                draft.text.push_str(missing);
                self.text_done = draft.text.len();
                draft.refusal.extend(parts(&message["content"], "refusal"));
                message
            }
            Some("reasoning") => {
                let reasoning = kept(json)?;
                if !self.reasoning_was_streamed {
                    draft.reasoning.extend(
                        parts(&reasoning["summary"], "text")
                            .chain(parts(&reasoning["content"], "text")),
                    );
                }
                // Nothing is stored, so an item that is only an id could not be found again.
                if !reasoning["encrypted_content"].is_string()
                    && parts(&reasoning["content"], "text").next().is_none()
                {
                    return Ok(());
                }
                reasoning
            }
            _ => return Ok(()),
        };
        self.items.push(echo);
        Ok(())
    }
}

fn too_many_items() -> Unreadable {
    protocol(format!("it has more than {MAX_PARTS} items")).into()
}

fn is_commentary(item: &Item<'_>) -> Result<bool, serde_json::Error> {
    Ok(string(item.phase)?.as_deref() == Some("commentary"))
}

/// Adds what an item says to `text`, if it is a message.
pub(super) fn add_text(item: &Value, text: &mut String) {
    if item["type"] == "message" {
        text.extend(
            item["content"]
                .as_str()
                .into_iter()
                .chain(parts(&item["content"], "text")),
        );
    }
}

fn parts<'a>(list: &'a Value, field: &'a str) -> impl Iterator<Item = &'a str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(move |part| part[field].as_str())
}

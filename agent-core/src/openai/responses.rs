//! Replies of the Responses API.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::calls::{Calls, Fragment};
use super::failure::{self, Failure, Place, protocol};
use super::fields::{self, Field, kept, string, text_or_json};
use super::reply::{self, Draft, Progress, Unreadable};
use crate::model::{ErrorKind, Message};

/// The field of a message's echo that holds the server's items, in order.
pub(super) const OUTPUT_ITEMS: &str = "output_items";

const MAX_ITEMS: usize = 1_024;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Field<'a>,
    delta: Field<'a>,
    item: Field<'a>,
    response: Field<'a>,
    error: Field<'a>,
}

#[derive(Deserialize)]
struct Whole<'a> {
    #[serde(borrow)]
    status: Field<'a>,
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
}

#[derive(Default)]
pub(super) struct Reader {
    calls: Calls,
    calls_announced: usize,
    /// Items to send back. A call is only a marker here, since it may need mending.
    items: Vec<Value>,
    /// How much of the draft's text belongs to items that are done.
    text_done: usize,
    reasoning_was_streamed: bool,
    has_begun: bool,
}

impl reply::Reader for Reader {
    fn take(&mut self, json: &str, place: Place, draft: &mut Draft) -> Result<(), Unreadable> {
        if place == Place::Body {
            return self.whole(json, place, "", draft);
        }
        let event: Event<'_> = serde_json::from_str(json)?;
        let kind = string(event.kind)?.unwrap_or_default();
        match kind.strip_prefix("response.").unwrap_or(&kind) {
            "output_text.delta" => draft.text.extend(string(event.delta)?),
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                self.reasoning_was_streamed = true;
                draft.reasoning.extend(string(event.delta)?);
            }
            "output_item.added" => {
                let item: Option<Item<'_>> = event
                    .item
                    .map(|item| serde_json::from_str(item.get()))
                    .transpose()?;
                self.calls_announced += usize::from(
                    string(item.and_then(|item| item.kind))?.as_deref() == Some("function_call"),
                );
            }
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

    fn message(self, draft: &mut Draft, history: &[Message]) -> Result<Message, Failure> {
        if !self.has_begun {
            return Err(protocol(
                "it has no event of the Responses API; try `Api::ChatCompletions`".into(),
            ));
        }
        if self.calls.len() < self.calls_announced {
            return Err(Failure::passing(
                ErrorKind::Truncated,
                "the stream ended inside a tool call",
            ));
        }
        // Plain text and calls can be written again from the message, so keeping them would store them twice.
        let worth_keeping = self
            .items
            .iter()
            .any(|item| item["type"] == "reasoning" || !item["phase"].is_null());
        let echo = Map::from_iter(worth_keeping.then(|| (OUTPUT_ITEMS.into(), self.items.into())));
        Ok(Message::assistant(std::mem::take(&mut draft.text))
            .with_calls(self.calls.finish(history))
            .with_echo(echo))
    }
}

impl Reader {
    /// Takes the response object. `ending` stands in for a missing status.
    fn whole(
        &mut self,
        json: &str,
        place: Place,
        ending: &str,
        draft: &mut Draft,
    ) -> Result<(), Unreadable> {
        let whole: Whole<'_> = serde_json::from_str(json)?;
        draft.usage = whole.usage.and_then(fields::usage).or(draft.usage);
        let status = string(whole.status)?.unwrap_or(ending.into());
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
        draft.spoiled = match &*status {
            "incomplete" => {
                let details = whole
                    .incomplete_details
                    .map(kept)
                    .transpose()?
                    .unwrap_or_default();
                let known = details["reason"]
                    .as_str()
                    .and_then(failure::of_finish_reason);
                known.or_else(|| {
                    Some(Failure::lasting(
                        ErrorKind::Truncated,
                        "the server marked it incomplete",
                    ))
                })
            }
            "failed" | "cancelled" => Some(Failure::passing(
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
        if self.items.len() == MAX_ITEMS {
            return Err(protocol(format!("it has more than {MAX_ITEMS} items")).into());
        }
        let item: Item<'_> = serde_json::from_str(json.get())?;
        let echo = match string(item.kind)?.as_deref() {
            Some("function_call") => {
                let (id, name) = (text_or_json(item.call_id)?, text_or_json(item.name)?);
                self.calls.begin(Fragment {
                    id: &id,
                    name: name.trim(),
                    arguments: &text_or_json(item.arguments)?,
                    ..Fragment::default()
                })?;
                json!({"type": "function_call", "id": string(item.id)?})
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

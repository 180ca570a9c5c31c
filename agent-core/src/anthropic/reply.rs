//! Replies of the Messages API.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::model::{ErrorKind, Usage};
use crate::schema;
use crate::transport::calls::Fragment;
use crate::transport::draft::{self, Draft, MAX_PARTS, Progress, Unreadable};
use crate::transport::failure::{self, Failure, Place, protocol};
use crate::transport::fields::{Field, kept, string, text_or_json};
use crate::transport::history::echo::CONTENT_BLOCKS;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Field<'a>,
    index: Field<'a>,
    message: Field<'a>,
    content_block: Field<'a>,
    delta: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

/// A message, or the changes to one.
#[derive(Deserialize)]
struct Whole<'a> {
    #[serde(borrow)]
    id: Field<'a>,
    model: Field<'a>,
    content: Field<'a>,
    stop_reason: Field<'a>,
    stop_details: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

/// A block, or a piece of one.
#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow, rename = "type")]
    kind: Field<'a>,
    text: Field<'a>,
    thinking: Field<'a>,
    signature: Field<'a>,
    id: Field<'a>,
    name: Field<'a>,
    input: Field<'a>,
    partial_json: Field<'a>,
    citation: Field<'a>,
    content: Field<'a>,
}

struct Block {
    index: Option<String>,
    /// As it goes back. A call is only a marker here, since it may need mending.
    fields: Map<String, Value>,
    /// Where it is among the draft's calls, if it is one.
    call: Option<usize>,
    /// The pieces of the input of a tool that the server runs.
    server_input: String,
    /// A call's input came whole with its start, and pieces that follow replace it.
    has_whole_input: bool,
}

#[derive(Default)]
pub(super) struct Reader {
    blocks: Vec<Block>,
    counts: Counts,
    has_begun: bool,
}

impl draft::Reader for Reader {
    fn take(&mut self, json: &str, place: Place, draft: &mut Draft) -> Result<(), Unreadable> {
        if place == Place::Body {
            return self.message(json, place, draft);
        }
        let event: Event<'_> = serde_json::from_str(json)?;
        let object = |field: Field<'_>| field.map_or("{}", RawValue::get).to_owned();
        let index = event.index.map(RawValue::get);
        match (string(event.kind)?.as_deref(), event.delta) {
            (kind, _) if kind == Some("error") || failure::is_reported(event.error) => {
                return Err(failure::read(json, place).into());
            }
            (Some("content_block_delta"), Some(delta)) => self.extend(index, delta, draft)?,
            (Some("content_block_start"), _) => {
                (event.content_block).map_or(Ok(()), |block| self.begin(index, block, draft))?
            }
            (Some("message_start"), _) => self.message(&object(event.message), place, draft)?,
            (Some("message_delta"), _) => {
                self.message(&object(event.delta), place, draft)?;
                self.count(event.usage, draft);
            }
            (Some("message_stop"), _) => draft.reach(Progress::Closed),
            (None, _) if failure::names_a_status(json) => {
                return Err(failure::read(json, place).into());
            }
            _ => return Ok(()),
        }
        self.has_begun = true;
        draft.reach(Progress::Begun);
        Ok(())
    }

    fn finish(self: Box<Self>, _: &mut Draft) -> Result<Map<String, Value>, Failure> {
        if !self.has_begun {
            return Err(protocol(
                "it has no event of the Messages API; use `OpenAi` for this server".into(),
            ));
        }
        // Plain text and calls can be written again from the message, so keeping them would store them twice.
        let is_plain = |block: &Block| block.call.is_some() || block.is("text");
        if self.blocks.iter().all(is_plain) {
            return Ok(Map::new());
        }
        let blocks = self.blocks.into_iter().map(|mut block| {
            if !block.server_input.is_empty()
                && let Ok(input) = schema::arguments(&block.server_input)
            {
                block.fields.insert("input".into(), input);
            }
            Value::from(block.fields)
        });
        Ok(Map::from_iter([(CONTENT_BLOCKS.into(), blocks.collect())]))
    }
}

impl Reader {
    fn message(&mut self, json: &str, place: Place, draft: &mut Draft) -> Result<(), Unreadable> {
        let whole: Whole<'_> = serde_json::from_str(json)?;
        if failure::is_reported(whole.error) {
            return Err(failure::read(json, place).into());
        }
        draft.label(whole.id, whole.model);
        self.count(whole.usage, draft);
        match (string(whole.content)?, whole.content) {
            (Some(text), _) => draft.text.push_str(&text),
            (None, Some(blocks)) => {
                for block in serde_json::from_str::<Vec<&RawValue>>(blocks.get())? {
                    self.begin(None, block, draft)?;
                }
            }
            (None, None) => {}
        }
        if whole.content.is_some() {
            draft.reach(Progress::Begun);
        }
        if let Some(reason) = string(whole.stop_reason)?.filter(|reason| !reason.is_empty()) {
            draft.stop(&reason);
            let details = whole.stop_details.map(kept).transpose()?;
            if let Some(why) = details.as_ref().and_then(|it| it["explanation"].as_str())
                && reason == "refusal"
            {
                draft.spoiled = Some(Failure::permanent(ErrorKind::ContentFilter, why));
            }
        }
        self.has_begun |= draft.progress > Progress::Nothing;
        Ok(())
    }

    fn begin(
        &mut self,
        index: Option<&str>,
        json: &RawValue,
        draft: &mut Draft,
    ) -> Result<(), Unreadable> {
        if self.blocks.len() == MAX_PARTS {
            return Err(protocol(format!("it has more than {MAX_PARTS} blocks")).into());
        }
        let part: Part<'_> = serde_json::from_str(json.get())?;
        let mut block = Block {
            index: index.map(str::to_owned),
            fields: Map::new(),
            call: None,
            server_input: String::new(),
            has_whole_input: false,
        };
        let kind = string(part.kind)?;
        let fields = if kind.as_deref() == Some("tool_use") {
            let input = text_or_json(part.input)?;
            block.call = Some(draft.calls.len());
            block.has_whole_input = input != "{}";
            draft.calls.begin(Fragment {
                id: &text_or_json(part.id)?,
                name: text_or_json(part.name)?.trim(),
                arguments: if block.has_whole_input { &input } else { "" },
                ..Fragment::default()
            })?;
            json!({"type": "tool_use"})
        } else {
            match kind.as_deref() {
                Some("text") => draft.text.extend(string(part.text)?),
                Some("thinking") => draft.reasoning.extend(string(part.thinking)?),
                _ => {}
            }
            kept(json)?
        };
        if let Value::Object(fields) = fields {
            block.fields = fields;
        }
        self.blocks.push(block);
        Ok(())
    }

    fn extend(
        &mut self,
        index: Option<&str>,
        json: &RawValue,
        draft: &mut Draft,
    ) -> Result<(), Unreadable> {
        let part: Part<'_> = serde_json::from_str(json.get())?;
        let (text, thinking) = (string(part.text)?, string(part.thinking)?);
        draft.text.extend(text.as_deref());
        draft.reasoning.extend(thinking.as_deref());
        let mut latest = self.blocks.iter_mut().rev();
        let Some(block) = latest.find(|it| index.is_none() || it.index.as_deref() == index) else {
            // Text needs no start, but a call's input would be lost.
            return match part.partial_json {
                Some(_) => Err(protocol("it has input for a call that never began".into()).into()),
                None => Ok(()),
            };
        };
        let pieces = [
            ("text", text),
            ("thinking", thinking),
            ("signature", string(part.signature)?),
            ("content", string(part.content)?),
        ];
        for (name, piece) in pieces {
            match (piece, block.fields.get_mut(name)) {
                (Some(piece), Some(Value::String(whole))) => whole.push_str(&piece),
                (Some(piece), _) => drop(block.fields.insert(name.into(), piece.into())),
                (None, _) => {}
            }
        }
        if let Some(citation) = part.citation.map(kept).transpose()? {
            match block.fields.entry("citations").or_insert(Value::Null) {
                Value::Array(all) => all.push(citation),
                none => *none = json!([citation]),
            }
        }
        match (text_or_json(part.partial_json)?, block.call) {
            (piece, _) if piece.is_empty() => {}
            (piece, Some(position)) if std::mem::take(&mut block.has_whole_input) => {
                draft.calls.complete(position, &piece)
            }
            (piece, Some(position)) => draft.calls.append(position, &piece),
            (piece, None) => block.server_input.push_str(&piece),
        }
        Ok(())
    }

    /// Counts that make no sense are not worth a turn.
    fn count(&mut self, field: Field<'_>, draft: &mut Draft) {
        if let Some(counts) = field.and_then(|it| serde_json::from_str(it.get()).ok()) {
            self.counts.update(counts);
            draft.usage = Some(self.counts.usage()).filter(|usage| usage.total() > 0);
        }
    }
}

impl Block {
    fn is(&self, kind: &str) -> bool {
        self.fields.get("type").is_some_and(|own| own == kind)
    }
}

#[derive(Default, Deserialize)]
struct Counts {
    /// Only those that were neither read from the cache nor written to it.
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    output_tokens_details: Option<Details>,
    /// The passes that the server made. Only those of the type `message` are in the totals above.
    iterations: Option<Vec<Counts>>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
struct Details {
    thinking_tokens: Option<u64>,
}

impl Counts {
    /// Later counts are totals so far. Gateways send zero for what they have given already.
    fn update(&mut self, later: Self) {
        if later.input_tokens > Some(0) {
            self.input_tokens = later.input_tokens;
        }
        for (kept, later) in [
            (
                &mut self.cache_read_input_tokens,
                later.cache_read_input_tokens,
            ),
            (
                &mut self.cache_creation_input_tokens,
                later.cache_creation_input_tokens,
            ),
            (&mut self.output_tokens, later.output_tokens),
        ] {
            *kept = later.max(*kept);
        }
        self.output_tokens_details = later.output_tokens_details.or(self.output_tokens_details);
        self.iterations = later.iterations.or(self.iterations.take());
    }

    fn usage(&self) -> Usage {
        let cached_input = self.cache_read_input_tokens.unwrap_or(0);
        let cache_write = self.cache_creation_input_tokens.unwrap_or(0);
        let thinking = self.output_tokens_details.and_then(|it| it.thinking_tokens);
        let own = Usage {
            input: (self.input_tokens.unwrap_or(0))
                .saturating_add(cached_input)
                .saturating_add(cache_write),
            output: self.output_tokens.unwrap_or(0),
            cached_input,
            cache_write,
            reasoning: thinking.unwrap_or(0),
        };
        let passes = self.iterations.iter().flatten();
        let others = passes.filter(|it| it.kind.as_deref().is_some_and(|kind| kind != "message"));
        others.fold(own, |sum, pass| sum + pass.usage())
    }
}

//! Keeps a message out of the input that it came in, since its conversation's log has it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Message;

/// Shorter text takes less room than its quote would.
const SHORTEST: usize = 24;
/// Where an input may hold a whole message, or a value whose JSON is a message's text.
const PLACES: [(&str, Form); 5] = [
    ("/model/turn/message", Form::Message),
    ("/model/turn/instructions", Form::Message),
    ("/model/ended/returned/outcome/Ok", Form::Json),
    ("/result", Form::Json),
    ("/result/Ok", Form::Json),
];

/// A part of a step's input that was left out: where it was, and which of the messages that the
/// step added holds it, in which form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::run) struct Quote(String, usize, Form);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Form {
    Text,
    Json,
    Message,
}

impl Form {
    fn of(self, message: &Message) -> Option<Value> {
        match self {
            Form::Text => Some(message.text().into()),
            Form::Json => serde_json::from_str(message.text()).ok(),
            Form::Message => serde_json::to_value(message).ok(),
        }
    }
}

/// Puts null in the place of each part of `input` that one of `messages` holds.
pub(in crate::run) fn take(input: &mut Value, messages: &[Message]) -> Vec<Quote> {
    let mut quotes = Vec::new();
    for (place, form) in PLACES {
        // `pointer_mut` would allocate for each name.
        let mut names = place.split('/').skip(1);
        let part = names.try_fold(&mut *input, |part, name| part.get_mut(name));
        let Some(part) = part.filter(|it| it.is_object() || it.is_array()) else {
            continue;
        };
        let holds = |it: &Message| form.of(it).as_ref() == Some(part);
        if let Some(at) = messages.iter().position(holds) {
            quotes.push(Quote(place.to_owned(), at, form));
            *part = Value::Null;
        }
    }
    let texts = messages.iter().enumerate().map(|(at, it)| (it.text(), at));
    let texts = HashMap::from_iter(texts.filter(|(text, _)| text.len() >= SHORTEST));
    if !texts.is_empty() {
        take_texts(input, &mut String::new(), &texts, &mut quotes);
    }
    quotes
}

fn take_texts(
    part: &mut Value,
    place: &mut String,
    texts: &HashMap<&str, usize>,
    quotes: &mut Vec<Quote>,
) {
    let length = place.len();
    let mut inside = |name: &str, part: &mut Value| {
        place.extend(["/", &name.replace('~', "~0").replace('/', "~1")]);
        take_texts(part, place, texts, quotes);
        place.truncate(length);
    };
    match part {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, it)| inside(name, it)),
        Value::Array(items) => {
            (items.iter_mut().enumerate()).for_each(|(at, it)| inside(&at.to_string(), it))
        }
        Value::String(text) if let Some(&at) = texts.get(&**text) => {
            quotes.push(Quote(place.clone(), at, Form::Text));
            *part = Value::Null;
        }
        _ => {}
    }
}

/// The reverse of [`take`]. `None` if a quote does not fit.
pub(in crate::run) fn restore(
    input: &mut Value,
    quotes: &[Quote],
    messages: &[Message],
) -> Option<()> {
    quotes.iter().try_for_each(|Quote(place, at, form)| {
        *input.pointer_mut(place)? = form.of(messages.get(*at)?)?;
        Some(())
    })
}

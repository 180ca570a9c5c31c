//! The goal of a loop that ends in a value of the caller's type.

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Goal, Toolbox, Verdict, sole_call};
use crate::Failure;
use crate::model::{Message, ToolChoice, unfenced};
use crate::schema::{self, ToolDefinition};

const NAME: &str = "final_answer";

pub(super) struct Typed<T> {
    definition: ToolDefinition,
    /// Many servers cannot mix tools with a reply format, so beside tools the answer is one more tool.
    as_tool: bool,
    output: PhantomData<fn() -> T>,
}

impl<T: JsonSchema + DeserializeOwned> Typed<T> {
    pub(super) fn new(as_tool: bool) -> Self {
        let definition =
            ToolDefinition::new::<T>(NAME, "Gives your final answer, and ends the task.");
        Self {
            definition,
            as_tool,
            output: PhantomData,
        }
    }

    fn read(&self, text: &str) -> Verdict<T> {
        let parse = |mut value| {
            self.definition.parse_reply(&value).or_else(|error| {
                match self.definition.coerce(&mut value) {
                    true => self.definition.parse_reply(&value),
                    false => Err(error),
                }
            })
        };
        match schema::arguments(text).and_then(parse) {
            Ok(output) => Verdict::Reached(output),
            Err(error) => Verdict::Rejected(Failure::new("invalid_output", error)),
        }
    }
}

impl<T: JsonSchema + DeserializeOwned + Send> Goal for Typed<T> {
    type Output = T;

    const TAKES_WORDS: bool = false;

    fn endings(&self) -> &[ToolDefinition] {
        if self.as_tool {
            std::slice::from_ref(&self.definition)
        } else {
            &[]
        }
    }

    fn tool_choice(&self) -> ToolChoice {
        ToolChoice::Required
    }

    fn shape(&self) -> Option<&ToolDefinition> {
        (!self.as_tool).then_some(&self.definition)
    }

    /// Servers that ignore the reply format never show the model its schema.
    fn instructions(&self) -> Option<String> {
        self.shape().map(|shape| {
            format!(
                "Reply with nothing but JSON that fits this schema: {}",
                shape.parameters()
            )
        })
    }

    async fn judge(&mut self, reply: &Message, toolbox: &Toolbox) -> Verdict<T> {
        let is_answer = |name: &str| name == NAME;
        match (reply.calls(), sole_call(reply)) {
            ([], _) => match self.read(unfenced(reply.text())) {
                verdict @ Verdict::Reached(_) if !reply.text().trim().is_empty() => verdict,
                _ if self.as_tool => Verdict::Rejected(Failure::new(
                    "no_call",
                    format!("give your answer by calling `{NAME}`"),
                )),
                Verdict::Reached(_) => {
                    Verdict::Rejected(Failure::new("invalid_output", "it was empty"))
                }
                rejected => rejected,
            },
            (_, Some(call)) if is_answer(&call.name) => self.read(&call.arguments),
            (calls, _) if calls.iter().all(|call| is_answer(&call.name)) => Verdict::Rejected(
                Failure::new("several_calls", "give one answer, not several"),
            ),
            ([call, ..], _) if toolbox.is_empty() => Verdict::Rejected(toolbox.unknown(&call.name)),
            _ => Verdict::Work,
        }
    }
}

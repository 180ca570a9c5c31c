//! Checks the samples for models and tools, and puts them in the form that the stepper takes.

use agent_chart::{Approval, EventId, ToolId, Trigger};
use serde_json::{Value, json};

use super::explorer::Explorer;
use super::report::ExploreError;
use crate::Failure;
use crate::invocation::Needs;
use crate::machine::agent::{CallPolicy, Listed, Returned};
use crate::machine::{Definition, Event, Persist};
use crate::model::{Message, ToolCall};

/// One thing that a model may reply.
pub(super) struct Reply {
    pub about: About,
    pub message: Message,
    /// For a call in a `#[tools]` group.
    pub listed: Option<Listed>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum About {
    Words,
    Tool(ToolId),
    Event(EventId),
}

impl Reply {
    pub fn words(text: String) -> Self {
        Reply {
            about: About::Words,
            message: Message::assistant(text),
            listed: None,
        }
    }

    fn call(about: About, name: &str, arguments: &Value) -> Self {
        let mut call = ToolCall::new(name, arguments.to_string());
        call.id = "sample".to_owned();
        Reply {
            about,
            message: Message::assistant("").with_calls([call]),
            listed: None,
        }
    }

    /// A call of `tool`, if `sample` fits it. For a group that is `{"name": .., "arguments": ..}`.
    pub fn of_tool<M: Definition>(tool: ToolId, sample: &Value) -> Result<Self, Failure> {
        M::read_call(tool, sample)?;
        if let Some((_, definition)) = M::tool_definitions().iter().find(|it| it.0 == tool) {
            return Ok(Self::call(About::Tool(tool), definition.name(), sample));
        }
        let (group, name) = (
            &M::chart().tools[tool],
            sample["name"].as_str().unwrap_or_default(),
        );
        let manner = CallPolicy {
            label: name.to_owned(),
            needs: (group.approval == Approval::Always).then_some(Needs::Approval),
            read_only: group.read_only,
            idempotent: group.idempotent,
            ..CallPolicy::default()
        };
        Ok(Reply {
            listed: Some(Listed {
                group: group.name.clone(),
                problem: None,
                manner,
            }),
            ..Self::call(About::Tool(tool), name, &sample["arguments"])
        })
    }
}

/// What a tool returned, from the JSON of a value or of a `Result`.
pub(super) fn returned(sample: &Value) -> Returned {
    let only = sample.as_object().filter(|it| it.len() == 1);
    match only.and_then(|it| it.iter().next()) {
        Some((key, value)) if key == "Ok" => Ok(value.clone()).into(),
        Some((key, error)) if key == "Err" => match serde_json::from_value(error.clone()) {
            Ok(failure) => Err(failure).into(),
            Err(_) => Returned {
                error: Some(error.clone()),
                ..Err(Failure::new("error", error)).into()
            },
        },
        _ => Ok(sample.clone()).into(),
    }
}

/// Whether some arm matches on what `tool` returns.
fn is_matched<M: Definition>(tool: ToolId) -> bool {
    let arms = &M::chart().arms;
    arms.iter().any(|arm| {
        matches!(arm.trigger, Trigger::Returned(offer, _) if arms[offer].trigger.offered_tool() == Some(tool))
    })
}

impl<M: Persist> Explorer<'_, M> {
    /// Adds the default samples, and checks each tool's results.
    pub(super) fn complete_for_models(&mut self) -> Result<(), ExploreError> {
        if !M::TABLE.models {
            return Ok(());
        }
        if self.replies.iter().all(|it| it.about != About::Words) {
            self.replies.push(Reply::words("Some words.".to_owned()));
        }
        if self.failures.is_empty() {
            let reason = crate::tool_loop::StopReason::MaxRounds;
            self.failures
                .push(reason.failure("the model gave no answer"));
        }
        for (event, payload) in &self.events {
            let name = format!("send_event_{}", event.type_name());
            self.replies
                .push(Reply::call(About::Event(event.index()), &name, payload));
        }
        for (id, tool) in M::chart().tools.iter().enumerate() {
            let is_it = |reply: &&Reply| reply.about == About::Tool(id);
            if tool.fields.is_empty() && !tool.group && !self.replies.iter().any(|it| is_it(&it)) {
                self.replies.extend(Reply::of_tool::<M>(id, &json!({})));
            }
            let results = &mut self.tool_results[id];
            if results.is_empty() && (!is_matched::<M>(id) || tool.output == "()") {
                results.push(Ok(Value::Null).into());
            }
            let Some(reply) = self
                .replies
                .iter()
                .find(is_it)
                .filter(|_| is_matched::<M>(id))
            else {
                continue;
            };
            let call = &reply.message.calls()[0];
            let mut arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
            if tool.group {
                arguments = json!({ "name": call.name, "arguments": arguments });
            }
            for result in results {
                M::read_result(id, &arguments, result).map_err(|why| ExploreError::BadResult {
                    actor: &tool.name,
                    expected: &tool.output,
                    why: why.message.to_string(),
                })?;
            }
        }
        Ok(())
    }
}

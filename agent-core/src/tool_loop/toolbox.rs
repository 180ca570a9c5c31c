//! The tools of one turn.

use std::collections::HashSet;
use std::sync::Arc;

use super::{NextTurn, ToolLoop, Transcript, history};
use crate::Failure;
use crate::schema::{SchemaError, ToolDefinition};
use crate::tool::{Tool, ToolSet};

#[derive(Default)]
pub(crate) struct Toolbox {
    /// The lists that `tools` was built from, if it has been.
    sources: Option<Vec<Arc<[Tool]>>>,
    tools: Vec<Tool>,
    /// Those of `tools`, then those that end the loop.
    pub(super) definitions: Vec<ToolDefinition>,
}

impl Toolbox {
    /// Lets the host have its say before a turn, and builds the list again only if it may have changed.
    pub(super) fn refresh(
        &mut self,
        settings: &ToolLoop,
        endings: &[ToolDefinition],
        transcript: &mut Transcript,
    ) -> Result<(), String> {
        let current = || settings.tools.iter().map(ToolSet::current);
        let unchanged = |old: &Vec<_>| {
            old.iter()
                .zip(current())
                .all(|(old, new)| Arc::ptr_eq(old, &new))
        };
        if settings.before_turn.is_none() && self.sources.as_ref().is_some_and(unchanged) {
            return Ok(());
        }
        self.tools = self
            .sources
            .insert(current().collect())
            .iter()
            .flat_map(|list| list.iter().cloned())
            .collect();
        if let Some(hook) = &settings.before_turn {
            // A loop that resumes among its calls needs the tools of the turn that made them.
            let number = transcript.turns + u32::from(transcript.paused.is_none());
            hook(&mut NextTurn {
                number,
                messages: &mut transcript.messages,
                tools: &mut self.tools,
            });
            history::mend(&mut transcript.messages);
        }
        let all = self.tools.iter().map(Tool::definition).chain(endings);
        let mut names = HashSet::new();
        if let Some(twin) = all
            .clone()
            .find(|definition| !names.insert(definition.name()))
        {
            return Err(format!("two tools are named `{}`; rename one", twin.name()));
        }
        self.definitions = all
            .map(|definition| settings.shape(definition))
            .collect::<Result<_, _>>()?;
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }

    pub(crate) fn can_run(&self, name: &str) -> bool {
        self.tools
            .iter()
            .any(|tool| tool.definition().name() == name)
    }

    /// The tool that a call names, or what to tell the model.
    pub(super) fn find(&self, name: &str) -> Result<&Tool, Failure> {
        match self
            .definitions
            .iter()
            .position(|definition| definition.name() == name)
        {
            Some(at) => self.tools.get(at).ok_or_else(|| {
                let advice =
                    "was not taken: read the results of your other calls, then call it alone";
                Failure::new("several_calls", format!("`{name}` {advice}"))
            }),
            None => Err(self.unknown(name)),
        }
    }

    pub(crate) fn unknown(&self, name: &str) -> Failure {
        let name = &name[..name.floor_char_boundary(100)];
        Failure::new(
            "unknown_tool",
            format!("there is no tool named `{name}`; {}", self.listing()),
        )
    }

    pub(crate) fn listing(&self) -> String {
        let names: Vec<_> = self.definitions.iter().map(ToolDefinition::name).collect();
        match names.as_slice() {
            [] => "there are no tools".into(),
            names => format!("the tools are: {}", names.join(", ")),
        }
    }
}

impl ToolLoop {
    /// A definition as it goes to the server.
    pub(super) fn shape(&self, definition: &ToolDefinition) -> Result<ToolDefinition, String> {
        let shaped = || {
            if self.strict {
                definition.strict()
            } else {
                Ok(definition.clone())
            }
        };
        definition
            .check_name()
            .and_then(|()| shaped())
            .map_err(|error: SchemaError| error.to_string())
    }
}

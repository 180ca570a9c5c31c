//! The tools of one turn.

use std::sync::Arc;

use foldhash::{HashSet, HashSetExt};

use super::{BeforeTurn, ToolLoop, history};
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
    /// The names that the hook gave `tools` in the turn that is being replayed, if it changed them.
    replayed: Option<Vec<String>>,
}

impl Toolbox {
    /// Builds the list again if it may have changed. `call` runs the host's hook on it, if there is one.
    pub(super) fn refresh(
        &mut self,
        settings: &ToolLoop,
        endings: &[ToolDefinition],
        call: impl FnOnce(&BeforeTurn, &mut Vec<Tool>),
    ) -> Result<(), String> {
        self.replayed = None;
        let unchanged = |old: &Vec<_>| {
            old.iter()
                .zip(&settings.tools)
                .all(|(old, set)| Arc::ptr_eq(old, &set.current()))
        };
        if settings.before_turn.is_none() && self.sources.as_ref().is_some_and(unchanged) {
            return Ok(());
        }
        self.read(settings);
        if let Some(hook) = &settings.before_turn {
            call(&**hook, &mut self.tools);
        }
        let all = self.tools.iter().map(Tool::definition).chain(endings);
        let mut names = HashSet::with_capacity(self.tools.len() + endings.len());
        if let Some(twin) = all
            .clone()
            .find(|definition| !names.insert(definition.name()))
        {
            return Err(history::named_twice(twin.name()));
        }
        self.definitions = all
            .map(|definition| settings.shape(definition))
            .collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Builds the list for a turn that is replayed without the hook. `names` are its [`changed_names`](Self::changed_names).
    pub(super) fn replay(
        &mut self,
        settings: &ToolLoop,
        endings: &[ToolDefinition],
        names: Option<Vec<String>>,
    ) -> Result<(), String> {
        if settings.before_turn.is_none() {
            self.refresh(settings, endings, |_, _| {})?;
        } else {
            // These are never sent, and the hook may have removed those that could not be.
            self.read(settings);
            let all = self.tools.iter().map(Tool::definition).chain(endings);
            self.definitions = all.cloned().collect();
        }
        self.replayed = names;
        Ok(())
    }

    fn read(&mut self, settings: &ToolLoop) {
        let lists = settings.tools.iter().map(ToolSet::current).collect();
        let lists = self.sources.insert(lists).iter();
        self.tools = lists.flat_map(|list| list.iter().cloned()).collect();
    }

    /// The names of the tools, if the hook changed them.
    pub(super) fn changed_names(&self) -> Option<Vec<String>> {
        let given = self.sources.iter().flatten().flat_map(|list| list.iter());
        let is_same = given.map(|tool| tool.definition().name()).eq(self.names());
        (!is_same).then(|| self.names().map(str::to_owned).collect())
    }

    /// The names of the tools that run, without those that end the loop.
    fn names(&self) -> impl Iterator<Item = &str> {
        let current = self.tools.iter().filter(|_| self.replayed.is_none());
        let replayed = self.replayed.iter().flatten().map(String::as_str);
        replayed.chain(current.map(|tool| tool.definition().name()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.names().next().is_none()
    }

    /// The tool that a call names, or what to tell the model.
    pub(super) fn find(&self, name: &str) -> Result<&Tool, Failure> {
        match self
            .definitions
            .iter()
            .position(|definition| definition.name() == name)
        {
            Some(at) => self.tools.get(at).ok_or_else(|| history::not_alone(name)),
            None => Err(self.unknown(name)),
        }
    }

    pub(crate) fn unknown(&self, name: &str) -> Failure {
        history::unknown_tool(name, &self.listing())
    }

    pub(crate) fn listing(&self) -> String {
        let endings = self.definitions.iter().skip(self.tools.len());
        history::listing(self.names().chain(endings.map(ToolDefinition::name)))
    }
}

impl ToolLoop {
    pub(super) async fn renew_tools(&self) {
        for set in &self.tools {
            set.renew().await;
        }
    }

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

//! One turn of a state's model.

use std::collections::HashSet;

use super::compact::{self, Urgency};
use super::{Methods, Models};
use crate::machine::Definition;
use crate::machine::agent::{CallPolicy, Listed, ModelInput, Offered, Replied, TurnWork};
use crate::model::{
    ErrorKind, MAX_CALLS, Message, Request, ToolCall, ToolChoice, no_answer, repair_calls,
};
use crate::schema::{self, ToolDefinition};
use crate::tool_loop::{TurnError, Visibility, estimate, history, take_turn};
use crate::{Failure, Invocation, Tool};

/// The tools of one request.
#[derive(Default)]
struct Menu {
    all: Vec<ToolDefinition>,
    offered: Vec<ToolDefinition>,
    /// The tools of the groups, each with its group's name.
    grouped: Vec<(&'static str, Tool)>,
}

impl Menu {
    async fn of<M: Definition>(work: &TurnWork, methods: &dyn Methods<M>) -> Result<Self, Failure> {
        let mut menu = Menu::default();
        for (offered, is_open) in &work.tools {
            let first = menu.all.len();
            match *offered {
                Offered::Tool(definition) => menu.all.push(definition.clone()),
                Offered::Group(id) => {
                    let (set, with_options) = methods.group(id);
                    set.renew().await;
                    for tool in set.current().iter() {
                        tool.definition().check_name()?;
                        menu.all.push(tool.definition().clone());
                        menu.grouped
                            .push((&M::chart().tools[id].name, with_options(tool.clone())));
                    }
                }
            }
            if *is_open {
                menu.offered.extend_from_slice(&menu.all[first..]);
            }
        }
        // A group's tool must not be mistaken for one of the machine's own, even of another conversation.
        let declared = M::tool_definitions()
            .iter()
            .chain(<M::Event as crate::Event>::tool_table());
        let grouped = menu.grouped.iter().map(|(_, tool)| tool.definition());
        let mut all = declared
            .map(|(_, it)| it)
            .chain(grouped)
            .filter(|_| !menu.grouped.is_empty());
        let mut names = HashSet::new();
        match all.find(|it| !names.insert(it.name())) {
            Some(twin) => Err(Failure::new("setup", history::named_twice(twin.name()))),
            None => Ok(menu),
        }
    }

    fn list(&self, call: &ToolCall) -> Option<Listed> {
        let mut grouped = self.grouped.iter();
        let (group, tool) = grouped.find(|(_, tool)| tool.definition().name() == call.name)?;
        let arguments = schema::arguments(&call.arguments).map_err(Failure::from);
        let (manner, problem) = match arguments.and_then(|it| CallPolicy::of(tool, &it)) {
            Ok(manner) => (manner, None),
            Err(problem) => (CallPolicy::default(), Some(problem)),
        };
        let group = (*group).to_owned();
        Some(Listed {
            group,
            problem,
            manner,
        })
    }
}

pub(super) async fn take<M: Definition>(
    work: TurnWork,
    methods: &dyn Methods<M>,
    models: &Models,
    scope: Invocation,
) -> ModelInput {
    let seen = work.conversation.size();
    let taken = try_take(work, methods, models, scope).await;
    taken.unwrap_or_else(|error| ModelInput::Failed { seen, error })
}

async fn try_take<M: Definition>(
    work: TurnWork,
    methods: &dyn Methods<M>,
    models: &Models,
    scope: Invocation,
) -> Result<ModelInput, Failure> {
    let (using, compact_using) = (&work.declaration.using, &work.declaration.compact_using);
    let find = |name: &Option<String>| {
        models
            .find(name.as_deref())
            .ok_or_else(|| Failure::new("setup", "no model is bound"))
    };
    let (model, summariser) = (
        find(using)?,
        find(if compact_using.is_some() {
            compact_using
        } else {
            using
        })?,
    );
    let menu = Menu::of(&work, methods).await?;
    let messages = work.conversation.prompt(work.instructions.as_ref());
    let request = Request {
        tools: &menu.offered,
        all_tools: &menu.all,
        tool_choice: match work.takes_words || menu.offered.is_empty() {
            true => ToolChoice::Auto,
            false => ToolChoice::Required,
        },
        ..Request::new(&messages)
    };
    let compact = |urgency| compact::summarise(&work.conversation, urgency, summariser, &scope);
    if work.compact_at < u64::MAX
        && estimate::usage(&request, 0).input > work.compact_at
        && let Some(summary) = compact(Urgency::Limit(work.compact_at)).await?
    {
        return Ok(summary);
    }
    let replied = |message: Option<Message>, problem, listed| {
        let (seen, instructions) = (work.conversation.size(), work.instructions.clone());
        Ok(ModelInput::Turn(Replied {
            seen,
            instructions,
            message,
            problem,
            listed,
        }))
    };
    match take_turn(
        model,
        request,
        work.attempt,
        Visibility::Kept,
        scope.clone(),
    )
    .await
    {
        Ok(message) if message.calls().len() > MAX_CALLS => {
            let advice = format!("it makes more than {MAX_CALLS} tool calls in one turn");
            replied(None, Some(Failure::new("malformed", advice)), Vec::new())
        }
        Ok(message) => {
            // A call of a tool that is not on offer is to be refused as just that.
            let message = match menu.offered.len() < menu.all.len() {
                true => repair_calls(message, &menu.all),
                false => message,
            };
            let mut listed = Vec::from_iter(message.calls().iter().map(|call| menu.list(call)));
            if listed.iter().all(Option::is_none) {
                listed.clear();
            }
            let problem = no_answer(&message, &menu.all);
            replied(Some(message), problem, listed)
        }
        Err(TurnError::Model(error)) if error.kind == ErrorKind::ContextLength => {
            compact(Urgency::Refused).await?.ok_or_else(|| error.into())
        }
        Err(TurnError::Model(error)) => match history::bad_reply(&error, true) {
            Some(problem) => replied(None, Some(problem), Vec::new()),
            None => Err(error.into()),
        },
        Err(other) => Err(other.into()),
    }
}

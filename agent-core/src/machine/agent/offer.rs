//! What a state lets its model do. Nothing here changes the machine.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::SystemTime;

use agent_chart::{ArmId, EventId, ROOT, StateId, ToolId, Trigger};
use serde_json::{Value, json};

use super::input::{CallPolicy, Listed};
use super::{Settings, definition};
use crate::machine::definition::{Choice, Definition, GuardInput};
use crate::machine::event::{Event, EventError, of_tool};
use crate::machine::refusal::conditions;
use crate::machine::select::{Many, Selector};
use crate::model::ToolCall;
use crate::schema::{self, ToolDefinition};
use crate::tool_loop::history;
use crate::{Conversation, Failure, Tool};

/// A read-only view of the machine, for the model of the state `at`.
pub(super) struct ModelView<'a, M: Definition> {
    context: &'a M,
    state: &'a M::State,
    pub at: StateId,
    now: Option<SystemTime>,
}

/// A call that the machine allows as it is now.
pub(super) struct Plan {
    pub tool: ToolId,
    pub offer: ArmId,
    /// The values of its `#[state]` parameters as an object, or null if it has none.
    pub state: Value,
    pub manner: CallPolicy,
}

/// Runs the user's code on a model's input, where a panic only refuses that input.
pub(super) fn catch_panic<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let panicked = |_| Err(Failure::new("refused", "checking the call panicked"));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}

/// The tool that a call names, if the machine declares it.
pub(super) fn tool_of<M: Definition>(call: &ToolCall, listed: Option<&Listed>) -> Option<ToolId> {
    match listed {
        Some(listed) => M::chart()
            .tools
            .iter()
            .position(|it| it.group && it.name == listed.group),
        None => (M::tool_definitions().iter())
            .find_map(|(id, it)| (it.name() == call.name).then_some(*id)),
    }
}

/// The arguments as an arm's pattern is given them.
pub(super) fn for_arms<'v, M: Definition>(
    tool: ToolId,
    call: &ToolCall,
    arguments: &'v Value,
) -> Cow<'v, Value> {
    match M::chart().tools[tool].group {
        true => Cow::Owned(json!({ "name": call.name, "arguments": arguments })),
        false => Cow::Borrowed(arguments),
    }
}

impl CallPolicy {
    pub(crate) fn of(tool: &Tool, arguments: &Value) -> Result<Self, Failure> {
        Ok(CallPolicy {
            needs: tool.needs(arguments)?,
            label: (tool.label_for(arguments))
                .unwrap_or_else(|| tool.definition().name().to_owned()),
            read_only: tool.read_only,
            idempotent: tool.idempotent,
            parallel: tool.parallel,
            polled: tool.polled,
        })
    }
}

impl<'a, M: Definition> ModelView<'a, M> {
    pub fn new(context: &'a M, state: &'a M::State, at: StateId, now: Option<SystemTime>) -> Self {
        ModelView {
            context,
            state,
            at,
            now,
        }
    }

    fn cue<'c>(
        &self,
        trigger: Trigger,
        event: Option<&'c M::Event>,
        reply: Option<&'c M::Reply>,
    ) -> GuardInput<'c, M> {
        let (signal, now) = (trigger.signal(), self.now);
        GuardInput {
            signal,
            event,
            reply,
            now,
        }
    }

    fn name(&self) -> &'static str {
        &M::chart().states[self.at].name
    }

    /// `None` if the state names none.
    pub fn conversation(&self) -> Option<&'a Conversation> {
        M::conversation(self.context, self.state, self.at)
    }

    pub fn instructions(&self) -> String {
        M::instructions(
            self.context,
            self.state,
            self.at,
            &self.cue(Trigger::Always, None, None),
        )
    }

    pub fn settings(&self) -> Settings {
        let (mut settings, cue) = (Settings::default(), self.cue(Trigger::Always, None, None));
        M::settings(self.context, self.state, self.at, &cue, &mut settings);
        settings
    }

    pub fn is_private(&self) -> bool {
        M::chart().agent(self.at).is_some_and(|it| it.owner != ROOT)
    }

    pub fn has_arms_for(&self, trigger: Trigger) -> bool {
        let chart = M::chart();
        chart.arms[chart.arms_of(self.at)]
            .iter()
            .any(|arm| arm.trigger == trigger)
    }

    /// Whether a reply in words can be of any use.
    pub fn takes_words(&self) -> bool {
        !self.is_private() || self.has_arms_for(Trigger::Said)
    }

    /// The arm of this state that takes `trigger`.
    pub fn select(&self, trigger: Trigger, reply: Option<&M::Reply>) -> Option<ArmId> {
        self.ask(self.at, &self.cue(trigger, None, reply))
    }

    /// The arm of `state` that takes the result of a call that it offered.
    pub fn select_in(&self, state: StateId, trigger: Trigger, reply: &M::Reply) -> Option<ArmId> {
        self.ask(state, &self.cue(trigger, None, Some(reply)))
    }

    fn ask(&self, state: StateId, cue: &GuardInput<'_, M>) -> Option<ArmId> {
        match M::select(self.context, self.state, state, cue) {
            Choice::Take(arm) => Some(arm),
            Choice::Refuse | Choice::Pass => None,
        }
    }

    /// The `#[reason]` of this state's arms for `trigger`.
    pub fn reason(&self, trigger: Trigger, reply: &M::Reply) -> Option<Cow<'static, str>> {
        M::reason(
            self.context,
            self.state,
            self.at,
            &self.cue(trigger, None, Some(reply)),
        )
    }

    /// Each state and trigger that can offer `tool`, in the order that they are tried.
    fn sources(&self, tool: ToolId) -> impl Iterator<Item = (StateId, Trigger)> + Clone {
        let around = M::chart().in_sight_of_model(self.at);
        let shared = around.map(move |at| (at, Trigger::SharedTool(tool)));
        [(self.at, Trigger::Tool(tool))].into_iter().chain(shared)
    }

    fn event_sources(&self, event: EventId) -> impl Iterator<Item = (StateId, Trigger)> + Clone {
        let around = M::chart().in_sight_of_model(self.at);
        around.map(move |at| (at, Trigger::Event(event)))
    }

    /// Whether one of `sources` might take some payload.
    fn is_open(&self, mut sources: impl Iterator<Item = (StateId, Trigger)>) -> bool {
        let found =
            || Ok(sources.find_map(|(at, trigger)| self.ask(at, &self.cue(trigger, None, None))));
        catch_panic(found).is_ok_and(|arm| arm.is_some())
    }

    /// The tools and groups on offer now, in declaration order.
    pub fn tools(&self) -> impl Iterator<Item = ToolId> {
        let mut tools = Vec::from_iter(M::chart().offers(self.at).map(|(_, tool)| tool));
        tools.sort_unstable();
        tools.dedup();
        tools
            .into_iter()
            .filter(|&tool| self.is_open(self.sources(tool)))
    }

    /// The events on offer now.
    pub fn events(&self) -> impl Iterator<Item = &'static ToolDefinition> {
        let events = M::Event::tool_table().iter();
        events.filter_map(|(event, tool)| self.is_open(self.event_sources(*event)).then_some(tool))
    }

    /// Whether there is any reply that would not be rejected.
    pub fn has_a_choice(&self) -> bool {
        self.takes_words() || self.events().next().is_some() || self.tools().next().is_some()
    }

    /// The first arm among `sources` that takes the payload, or why none does.
    fn first(
        &self,
        what: &str,
        sources: impl Iterator<Item = (StateId, Trigger)> + Clone,
        (event, reply): (Option<&M::Event>, Option<&M::Reply>),
    ) -> Result<ArmId, Failure> {
        let cues = || {
            sources
                .clone()
                .map(|(at, trigger)| (at, self.cue(trigger, event, reply)))
        };
        if let Some(arm) = cues().find_map(|(at, cue)| self.ask(at, &cue)) {
            return Ok(arm);
        }
        let chart = M::chart();
        let arms = sources.clone().flat_map(|(at, trigger)| {
            chart.arms[chart.arms_of(at)]
                .iter()
                .filter(move |arm| arm.trigger == trigger)
        });
        if arms.clone().next().is_none() {
            let cue = self.cue(Trigger::Always, None, None);
            let why = M::why_not_offered(self.context, self.state, self.at, &cue);
            let why = why.unwrap_or_else(|| {
                format!("only another state offers it; {}", self.listing()).into()
            });
            return Err(Failure::new(
                "not_offered",
                format!("{what} is not available in {}: {why}", self.name()),
            ));
        }
        let reason = cues().find_map(|(at, cue)| M::reason(self.context, self.state, at, &cue));
        let reason = reason.unwrap_or_else(|| format!("it needs {}", conditions(arms)).into());
        Err(Failure::new(
            "refused",
            format!("{what} is refused in {}: {reason}", self.name()),
        ))
    }

    pub fn listing(&self) -> String {
        let chart = M::chart();
        let tools = self.tools().map(|tool| match definition::<M>(tool) {
            Some(definition) => definition.name().into(),
            None => Cow::Owned(format!("those of {}", chart.tools[tool].name)),
        });
        let names = Vec::from_iter(tools.chain(self.events().map(|it| it.name().into())));
        history::listing(names.iter().map(|name| &**name))
    }

    /// Whether arms with such a trigger are all on the other side of a quarantine's wall. A model is
    /// then told no more than of a tool that does not exist.
    fn hides(&self, is_it: impl Fn(Trigger) -> bool) -> bool {
        let chart = M::chart();
        let side = chart.quarantine_of(self.at);
        let mut arms = chart.arms.iter().filter(|arm| is_it(arm.trigger));
        M::TABLE.quarantines && arms.all(|arm| chart.quarantine_of(arm.state) != side)
    }

    fn hides_event(&self, event: EventId) -> bool {
        self.hides(|trigger| trigger == Trigger::Event(event))
    }

    /// The tool that a call names, if this model may know of it.
    pub fn tool(&self, call: &ToolCall, listed: Option<&Listed>) -> Option<ToolId> {
        tool_of::<M>(call, listed).filter(|&tool| !self.hides(|it| it.offered_tool() == Some(tool)))
    }

    /// The event that a call sends, if this state or a parent takes it.
    pub fn event(&self, call: &ToolCall) -> Result<M::Event, Failure> {
        catch_panic(|| {
            if of_tool::<M::Event>(&call.name).is_some_and(|it| self.hides_event(it)) {
                return Err(history::unknown_tool(&call.name, &self.listing()));
            }
            let event =
                M::Event::from_tool_call(&call.name, &call.arguments).map_err(
                    |error| match error {
                        EventError::UnknownTool(_) => {
                            history::unknown_tool(&call.name, &self.listing())
                        }
                        error => Failure::new("invalid_arguments", error),
                    },
                )?;
            self.first(
                event.type_name(),
                self.event_sources(event.index()),
                (Some(&event), None),
            )?;
            // Other states get it too, and their guards must not panic on it either.
            let cue = self.cue(Trigger::Event(event.index()), Some(&event), None);
            let top = M::chart().quarantine_of(self.at).unwrap_or(ROOT);
            Selector::<M, Many>::new(self.context, self.state, &cue).search(top);
            Ok(event)
        })
    }

    /// Checks a call, with the host's arguments in place of the model's if they were `edited`.
    pub fn plan(
        &self,
        call: &ToolCall,
        listed: Option<&Listed>,
        edited: Option<&Value>,
    ) -> Result<Plan, Failure> {
        let Some(tool) = self.tool(call, listed) else {
            let mut events = M::Event::tool_table().iter();
            let event = events.find(|(_, tool)| tool.name() == call.name);
            return Err(
                match event.is_some_and(|(event, _)| !self.hides_event(*event)) {
                    true => history::not_alone(&call.name),
                    false => history::unknown_tool(&call.name, &self.listing()),
                },
            );
        };
        let what = format!("`{}`", call.name);
        catch_panic(|| {
            // That a tool is not on offer matters more than what is wrong with its arguments.
            if M::chart()
                .offers(self.at)
                .all(|(_, offered)| offered != tool)
            {
                self.first(&what, self.sources(tool), (None, None))?;
            }
            let arguments = edited
                .cloned()
                .map_or_else(|| schema::arguments(&call.arguments), Ok)?;
            let typed = M::read_call(tool, &for_arms::<M>(tool, call, &arguments))?;
            let offer = self.first(&what, self.sources(tool), (None, Some(&typed)))?;
            let state = M::tool_state(self.context, self.state, offer)?;
            let manner = match listed {
                Some(Listed {
                    problem: Some(problem),
                    ..
                }) if edited.is_none() => return Err(problem.clone()),
                Some(listed) => listed.manner.clone(),
                None => CallPolicy::of(&M::tool(tool, &state)?, &arguments)?,
            };
            Ok(Plan {
                tool,
                offer,
                state,
                manner,
            })
        })
    }
}

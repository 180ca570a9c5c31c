//! A resolved machine: its chart, and beside each part of that the code that the user wrote.

use std::collections::BTreeSet;

use agent_chart::{Chart, EventId, Lint, StateId};
use proc_macro2::{Ident, Span, TokenStream};
use syn::{Attribute, ItemEnum, ItemStruct, ItemTrait, LitStr, Member, Path, Token, Type};

use crate::tool::{self, Parameter};

/// The lists here run parallel to those of `chart`.
pub(crate) struct Model {
    pub(crate) chart: Chart,
    pub(crate) options: Options,
    pub(crate) context: ItemStruct,
    pub(crate) event_enum: ItemEnum,
    pub(crate) actor_trait: Option<ItemTrait>,
    pub(crate) states: Vec<StateCode>,
    pub(crate) events: Vec<EventCode>,
    pub(crate) actors: Vec<ActorCode>,
    pub(crate) tools: Vec<ToolCode>,
    pub(crate) arms: Vec<ArmCode>,
    pub(crate) waits: Vec<WaitCode>,
    /// `ctx` with the hygiene of the user's code.
    pub(crate) ctx: Ident,
    pub(crate) uses_time: bool,
    /// Some code in a quarantine was reported for changing outer data, so rustc need not say so again.
    pub(crate) has_reported_leaks: bool,
}

/// From `#[machine(..)]`.
pub(crate) struct Options {
    pub(crate) serde: bool,
    pub(crate) handles: bool,
    pub(crate) state_derives: Option<Vec<Path>>,
}

/// The user's tokens, with `raise!` and `now!` expanded.
#[derive(Clone, Default)]
pub(crate) struct Code {
    pub(crate) tokens: TokenStream,
    /// Every name in it that could be a local variable, without any `r#`.
    pub(crate) names: BTreeSet<String>,
    pub(crate) raises: Vec<EventId>,
    pub(crate) uses_time: bool,
}

pub(crate) struct StateCode {
    pub(crate) name: Ident,
    /// The attributes for its variant.
    pub(crate) attrs: Vec<Attribute>,
    /// The `#[allow]`s of rustc and clippy that cover its code: its own and those around it.
    pub(crate) allows: Vec<Attribute>,
    pub(crate) fields: Vec<DataField>,
    pub(crate) tags: Vec<Ident>,
    /// The tokens of the chart's `only_after`.
    pub(crate) only_after: Vec<Ident>,
    pub(crate) entry: Option<Code>,
    pub(crate) exit: Option<Code>,
    /// A history state's default.
    pub(crate) default: Option<Target>,
}

pub(crate) struct DataField {
    pub(crate) name: Ident,
    pub(crate) ty: Type,
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) default: Option<Code>,
    /// It is left out of snapshots, and restored as its default.
    pub(crate) is_skipped: bool,
}

pub(crate) struct EventCode {
    pub(crate) name: Ident,
    pub(crate) aliases: Vec<String>,
    /// As declared, with the attributes for serde and schemars.
    pub(crate) fields: Vec<syn::Field>,
    /// Which of them is a `Seen`.
    pub(crate) seen: Option<usize>,
    /// The options of serde that apply to its fields.
    pub(crate) serde: Vec<TokenStream>,
    /// A mistake in its declaration has been reported, so its patterns are not checked.
    pub(crate) broken: bool,
}

pub(crate) struct ActorCode {
    pub(crate) name: Ident,
    /// The parameters that a state passes.
    pub(crate) parameters: Vec<(Ident, Type)>,
    /// Where `&Invocation` stands among all the parameters, and the type that it refers to.
    pub(crate) invocation: Option<(usize, Type)>,
    pub(crate) output: Type,
    /// A mistake in its declaration has been reported, so its calls are not checked.
    pub(crate) broken: bool,
}

pub(crate) enum WaitCode {
    Actor {
        /// `None` where they were wrong.
        arguments: Option<Vec<Code>>,
        /// The actor's name in the call.
        span: Span,
        coverage: Option<Box<Coverage>>,
    },
    Timer(Code),
    Model(Box<AgentCode>),
}

/// The unguarded patterns for a result, for rustc to check that they cover all.
#[derive(Clone)]
pub(crate) struct Coverage {
    pub(crate) output: Type,
    pub(crate) patterns: Vec<TokenStream>,
    /// What is matched on.
    pub(crate) start: Span,
    /// Where the arms end.
    pub(crate) end: Span,
}

pub(crate) struct ToolCode {
    pub(crate) name: Ident,
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) options: tool::Options,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) output: Type,
    /// A mistake in its declaration has been reported, so no code is made for it.
    pub(crate) broken: bool,
}

pub(crate) struct AgentCode {
    /// The word `model`.
    pub(crate) name: Ident,
    pub(crate) conversation: Option<Place>,
    pub(crate) instructions: Code,
    pub(crate) limits: Vec<(Ident, Code)>,
    /// The models that it names.
    pub(crate) models: Vec<Ident>,
    /// Why it has none of the other states' tools.
    pub(crate) reason: Option<Reason>,
}

/// A path of fields from `ctx`, or from a state's data.
pub(crate) struct Place {
    pub(crate) root: Ident,
    pub(crate) fields: Vec<Member>,
    pub(crate) tokens: TokenStream,
}

/// Where an arm finds the value of a `#[state]` parameter.
#[derive(Clone)]
pub(crate) struct StateValue {
    pub(crate) name: Ident,
    pub(crate) ty: Type,
    /// Whether it is a state's data, and not a field of the context.
    pub(crate) is_data: bool,
    /// The tool's name in the arm.
    pub(crate) span: Span,
}

/// A `let` in a guard.
#[derive(Clone)]
pub(crate) struct Let {
    pub(crate) keyword: Token![let],
    pub(crate) pattern: TokenStream,
    pub(crate) bindings: Vec<Ident>,
    pub(crate) value: Code,
}

#[derive(Clone, Default)]
pub(crate) struct ArmCode {
    /// The tokens to point an error at.
    pub(crate) place: TokenStream,
    /// Its own `#[allow]`s of rustc and clippy, and its state's.
    pub(crate) allows: Vec<Attribute>,
    /// The checks of ours that it lifts, each with its reason.
    pub(crate) lifted: Vec<(Lint, String)>,
    pub(crate) pattern: Option<Pattern>,
    /// The part of the guard that needs no payload.
    pub(crate) precondition: Option<Code>,
    /// The rest of the guard.
    pub(crate) guard: Option<Code>,
    pub(crate) reason: Option<Reason>,
    pub(crate) body: Code,
    pub(crate) target: Option<Target>,
    /// Those of the guard, if the body uses what they bind.
    pub(crate) lets: Vec<Let>,
    /// For an arm that offers a tool.
    pub(crate) state_values: Vec<StateValue>,
    /// For an arm that offers a tool and matches on its result.
    pub(crate) coverage: Option<Coverage>,
}

/// A pattern on an event's payload, a tool's arguments or a result.
#[derive(Clone)]
pub(crate) struct Pattern {
    /// `None` after a mistake in it, which leaves its bindings without types.
    pub(crate) tokens: Option<TokenStream>,
    pub(crate) bindings: Vec<Ident>,
    pub(crate) refutable: bool,
}

#[derive(Clone)]
pub(crate) struct Reason {
    pub(crate) text: LitStr,
    /// The `format!` that fills it in, unless it is plain text.
    pub(crate) format: Option<Code>,
}

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) state: StateId,
    pub(crate) span: Span,
    /// The data that is passed, by position among the state's fields.
    pub(crate) data: Vec<(usize, Code)>,
}

/// Where `tokens` start.
pub(crate) fn first_span(tokens: &TokenStream) -> Span {
    let first = tokens.clone().into_iter().next();
    first.map_or_else(Span::call_site, |tree| tree.span())
}

impl Model {
    /// The name of the enum of the states inside `compound`.
    pub(crate) fn state_enum(&self, compound: StateId) -> Ident {
        let (machine, state) = (&self.context.ident, &self.states[compound].name);
        match compound {
            agent_chart::ROOT => quote::format_ident!("{}State", machine, span = state.span()),
            _ => quote::format_ident!("{}{}State", machine, state, span = state.span()),
        }
    }
}

impl ToolCode {
    /// Its `#[state]` parameters.
    pub(crate) fn state(&self) -> impl Iterator<Item = (&Ident, &Type)> {
        self.parameters.iter().filter_map(|it| match it {
            Parameter::State(name, ty) => Some((name, ty)),
            _ => None,
        })
    }
}

impl Code {
    pub(crate) fn mentions(&self, name: &Ident) -> bool {
        !self.names.is_empty()
            && self
                .names
                .contains(name.to_string().trim_start_matches("r#"))
    }
}

impl ArmCode {
    /// The code that runs when the arm is taken.
    pub(crate) fn actions(&self) -> impl Iterator<Item = &Code> + Clone {
        let data = self.target.iter().flat_map(|target| &target.data);
        let lets = self.lets.iter().map(|it| &it.value);
        lets.chain([&self.body]).chain(data.map(|(_, code)| code))
    }
}

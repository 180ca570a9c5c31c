//! A resolved machine: its chart, and beside each part of that the code that the user wrote.

use std::collections::BTreeSet;

use agent_chart::{Chart, EventId, StateId};
use proc_macro2::{Ident, Span, TokenStream};
use syn::{Attribute, ItemEnum, ItemStruct, ItemTrait, LitStr, Path, Type};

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
    pub(crate) arms: Vec<ArmCode>,
    pub(crate) waits: Vec<WaitCode>,
    /// `ctx` with the hygiene of the user's code.
    pub(crate) ctx: Ident,
    pub(crate) uses_time: bool,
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
        /// The unguarded patterns, for rustc to check that they cover all, and where the arms end.
        coverage: Option<(Vec<TokenStream>, Span)>,
    },
    Timer(Code),
}

#[derive(Clone, Default)]
pub(crate) struct ArmCode {
    /// The tokens to point an error at.
    pub(crate) place: TokenStream,
    /// Its own `#[allow]`s of rustc and clippy, and its state's.
    pub(crate) allows: Vec<Attribute>,
    pub(crate) pattern: Option<Pattern>,
    /// The part of the guard that needs no payload.
    pub(crate) precondition: Option<Code>,
    /// The rest of the guard.
    pub(crate) guard: Option<Code>,
    pub(crate) reason: Option<Reason>,
    pub(crate) body: Code,
    pub(crate) target: Option<Target>,
}

/// A pattern on an event's payload or an actor's result.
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
        std::iter::once(&self.body).chain(data.map(|(_, code)| code))
    }
}

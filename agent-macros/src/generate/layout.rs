//! Where each state and its data live in the generated enums.
//!
//! Each compound state has an enum with a variant for each child. A variant holds its state's
//! data, and `state`, the enum of its own children. A parallel state's variant holds instead one
//! field for each region, named after it, and the regions' data as `region_field`.

use agent_chart::{Kind, ROOT, StateId};
use heck::ToSnakeCase;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;

use crate::report::Report;
use crate::resolve::model::{DataField, Model};

/// One field of a variant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Member {
    /// A state's data, by position.
    Data(StateId, usize),
    /// The active child of a compound state.
    Child(StateId),
}

impl Member {
    pub(super) fn state(self) -> StateId {
        match self {
            Member::Data(state, _) | Member::Child(state) => state,
        }
    }

    /// Whether it goes when the states inside `outer` are left. Its state is at or inside `outer`.
    pub(super) fn is_inside(self, outer: StateId) -> bool {
        !matches!(self, Member::Data(state, _) if state == outer)
    }

    /// A variable for it that no user's code can see.
    pub(super) fn variable(self) -> Ident {
        match self {
            Member::Data(state, index) => format_ident!("__data_{state}_{index}"),
            Member::Child(state) => format_ident!("__child_{state}"),
        }
    }
}

pub(super) struct Layout<'a> {
    model: &'a Model,
    enums: Vec<Option<Ident>>,
    /// The fields of each state's variant. A region has no variant.
    variants: Vec<Vec<(Ident, Member)>>,
    /// The states that have a history state, in the order of the memory's fields.
    pub(super) remembered: Vec<StateId>,
}

impl<'a> Layout<'a> {
    pub(super) fn new(model: &'a Model, report: &mut Report) -> Self {
        let chart = &model.chart;
        let mut layout = Layout {
            model,
            enums: Vec::new(),
            variants: vec![Vec::new(); chart.states.len()],
            remembered: Vec::new(),
        };
        for (id, state) in chart.states.iter().enumerate() {
            let name = || model.state_enum(id);
            layout.enums.push((state.kind == Kind::Compound).then(name));
            if state
                .children
                .iter()
                .any(|&child| chart.states[child].kind.is_history())
            {
                layout.remembered.push(id);
            }
            if id != ROOT {
                layout.place(id, report);
            }
        }
        layout
    }

    /// Adds a state's members to the variant that holds them.
    fn place(&mut self, state: StateId, report: &mut Report) {
        let (holder, code) = (self.holder(state), &self.model.states[state]);
        let region = (holder != state).then(|| code.name.unraw().to_string().to_snake_case());
        let mut members = Vec::new();
        for (index, field) in code.fields.iter().enumerate() {
            let name = match &region {
                Some(region) => field_name(
                    &format!("{region}_{}", field.name.unraw()),
                    field.name.span(),
                ),
                None => field.name.clone(),
            };
            members.push((name, Member::Data(state, index)));
        }
        if self.enums[state].is_some() {
            let name = field_name(region.as_deref().unwrap_or("state"), code.name.span());
            members.push((name, Member::Child(state)));
        }
        for (mut name, member) in members {
            if let Some((first, _)) = self.variants[holder]
                .iter()
                .find(|(other, _)| *other == name)
            {
                report.on(first, format!(
                    "`{}` needs the field name `{name}` for what is active inside it\nhelp: rename this",
                    self.model.states[holder].name,
                ));
                name = member.variable();
            }
            self.variants[holder].push((name, member));
        }
    }

    pub(super) fn enum_name(&self, compound: StateId) -> &Ident {
        self.enums[compound]
            .as_ref()
            .unwrap_or(&self.model.context.ident)
    }

    pub(super) fn compounds(&self) -> impl Iterator<Item = StateId> {
        (0..self.enums.len()).filter(|&state| self.enums[state].is_some())
    }

    pub(super) fn members(&self, holder: StateId) -> &[(Ident, Member)] {
        &self.variants[holder]
    }

    /// The members that go when the states inside `outer` are left.
    pub(super) fn members_inside(&self, outer: StateId) -> Vec<Member> {
        let members = self
            .members(self.holder(outer))
            .iter()
            .map(|&(_, member)| member);
        let within = members.filter(|member| self.model.chart.contains(outer, member.state()));
        within.filter(|member| member.is_inside(outer)).collect()
    }

    pub(super) fn field(&self, state: StateId, index: usize) -> &'a DataField {
        &self.model.states[state].fields[index]
    }

    pub(super) fn type_of(&self, member: Member) -> TokenStream {
        match member {
            Member::Data(state, index) => {
                quote::ToTokens::to_token_stream(&self.field(state, index).ty)
            }
            Member::Child(state) => quote::ToTokens::to_token_stream(self.enum_name(state)),
        }
    }

    /// The state whose variant holds the members of `state`: itself, unless it is a region.
    pub(super) fn holder(&self, state: StateId) -> StateId {
        let chart = &self.model.chart;
        let has_variant =
            |&at: &StateId| chart.states[chart.states[at].parent].kind != Kind::Parallel;
        chart.lineage(state).find(has_variant).unwrap_or(ROOT)
    }

    /// `Enum::Variant`. With a user's span on it, an editor can go from there to the state.
    pub(super) fn variant(&self, holder: StateId, span: Option<Span>) -> TokenStream {
        let mut owner = self
            .enum_name(self.model.chart.states[holder].parent)
            .clone();
        let mut name = self.model.states[holder].name.clone();
        owner.set_span(Span::call_site());
        name.set_span(span.unwrap_or_else(Span::call_site));
        quote!(#owner::#name)
    }

    /// One variant, as a pattern or a value. `fill` gives each member, or leaves it to `..`.
    pub(super) fn fields(
        &self,
        holder: StateId,
        span: Option<Span>,
        mut fill: impl FnMut(Member) -> Option<TokenStream>,
    ) -> TokenStream {
        let (variant, members) = (self.variant(holder, span), self.members(holder));
        if members.is_empty() {
            return variant;
        }
        let filled = members.iter().filter_map(|(name, member)| {
            let (value, mut name) = (fill(*member)?, name.clone());
            name.set_span(Span::call_site());
            Some(quote!(#name: #value,))
        });
        let filled: Vec<TokenStream> = filled.collect();
        let rest = (filled.len() < members.len()).then(|| quote!(..));
        quote!(#variant { #(#filled)* #rest })
    }

    /// The variants from the top down to that of `state`, nested, as a pattern or a value.
    pub(super) fn shape(
        &self,
        state: StateId,
        fill: impl Fn(Member) -> Option<TokenStream>,
    ) -> TokenStream {
        let mut holder = self.holder(state);
        let mut shape = self.fields(holder, None, &fill);
        while let parent @ 1.. = self.model.chart.states[holder].parent {
            let mut inner = Some(shape);
            holder = self.holder(parent);
            shape = self.fields(holder, None, |member| {
                match member == Member::Child(parent) {
                    true => inner.take(),
                    false => fill(member),
                }
            });
        }
        shape
    }

    /// The data that code in `state` sees and `is_used`, innermost first. An inner name hides an
    /// outer one.
    pub(super) fn visible(&self, state: StateId, is_used: impl Fn(&Ident) -> bool) -> Visible<'a> {
        let mut visible = Vec::<(Member, &Ident)>::new();
        for at in self.model.chart.lineage(state) {
            for (index, field) in self.model.states[at].fields.iter().enumerate() {
                if is_used(&field.name) && visible.iter().all(|(_, name)| **name != field.name) {
                    visible.push((Member::Data(at, index), &field.name));
                }
            }
        }
        Visible(visible)
    }
}

/// State data, with the names that the user's code knows it by.
pub(super) struct Visible<'a>(pub(super) Vec<(Member, &'a Ident)>);

impl Visible<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn innermost(&self) -> Option<StateId> {
        self.0.first().map(|(member, _)| member.state())
    }

    pub(super) fn name(&self, member: Member) -> Option<&Ident> {
        self.0
            .iter()
            .find(|(each, _)| *each == member)
            .map(|&(_, name)| name)
    }
}

/// A region called `Loop` or `Super` still needs a field.
fn field_name(word: &str, span: Span) -> Ident {
    let parse = |text: &str| syn::parse_str::<Ident>(text).ok().filter(|_| text != "gen");
    let mut name = parse(word).unwrap_or_else(|| match word.starts_with(char::is_alphabetic) {
        true => format_ident!("{word}_"),
        false => format_ident!("region_{word}"),
    });
    name.set_span(span);
    name
}

//! Builds the value of the states that an arm enters: from what it passes, defaults and history.

use agent_chart::{ArmId, Kind, ROOT, StateId};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

use super::layout::Member;
use super::{Generator, number};

/// Where an entry is headed, and the data that it brings there.
pub(super) struct Route {
    pub(super) target: StateId,
    pub(super) span: Option<Span>,
    /// The arm that it follows from, unless it is the machine's start.
    pub(super) arm: Option<ArmId>,
    pub(super) data: Vec<(usize, TokenStream)>,
}

impl Route {
    /// A route that passes nothing to `target`. Toward [`ROOT`], every state takes its initial child.
    fn bare(target: StateId, arm: Option<ArmId>) -> Self {
        Route {
            target,
            span: None,
            arm,
            data: Vec::new(),
        }
    }
}

impl Generator<'_> {
    /// The value of a member of a state that is being entered.
    pub(super) fn entered(&self, member: Member, route: &Route) -> TokenStream {
        let chart = &self.model.chart;
        let target = &chart.states[route.target];
        if target.kind.is_history()
            && self.layout.holder(member.state()) == self.layout.holder(target.parent)
            && self.layout.members_inside(target.parent).contains(&member)
        {
            return self.restored(route.target, member, route.arm);
        }
        match member {
            Member::Data(state, index) => {
                let given = route
                    .data
                    .iter()
                    .find(|&&(at, _)| at == index && state == route.target);
                given.map_or_else(
                    || self.default(state, index, route),
                    |(_, value)| value.clone(),
                )
            }
            Member::Child(state) => {
                let mut lineage = chart.lineage(route.target);
                match lineage.find(|&at| at != ROOT && chart.states[at].parent == state) {
                    Some(child) => self.entered_variant(child, route),
                    None => self.fresh(state, route.arm),
                }
            }
        }
    }

    fn entered_variant(&self, state: StateId, route: &Route) -> TokenStream {
        let span = route.span.filter(|_| state == route.target);
        self.layout
            .fields(state, span, |member| Some(self.entered(member, route)))
    }

    fn default(&self, state: StateId, index: usize, route: &Route) -> TokenStream {
        let (field, ctx) = (self.layout.field(state, index), &self.model.ctx);
        if let Some(default) = &field.default {
            let (ty, value) = (&field.ty, &default.tokens);
            let allows = &self.model.states[state].allows;
            return quote!({ let #ctx = &__p.context; #(#allows)* let __value: #ty = #value; __value });
        }
        if self.unfilled.borrow_mut().insert((state, index)) {
            self.report_unfilled(state, &field.name, route);
        }
        quote!(__m::impossible_state())
    }

    /// A default is the last advice, since it would make up what a state may stand for, such as a user.
    fn report_unfilled(&self, state: StateId, name: &Ident, route: &Route) {
        let chart = &self.model.chart;
        let (entered, parent) = (&chart.states[state].name, chart.states[state].parent);
        let (outer, inner) = (&chart.states[parent].name, &chart.states[route.target].name);
        let (how, help) = if state != route.target && chart.contains(state, route.target) {
            let help = format!(
                "end the arm with `{entered} {{ {name}: .. }}`, or take it only inside `{entered}`"
            );
            (format!("on the way to `{inner}`"), help)
        } else if chart.states[parent].kind == Kind::Parallel {
            (
                format!("as a region of `{outer}`"),
                format!("move `{name}` to `{outer}`, and pass it there"),
            )
        } else if route.arm.is_some() {
            let help = format!(
                "end the arm with `{entered} {{ {name}: .. }}`, or move `{name}` to `{outer}`"
            );
            (format!("as the first state of `{outer}`"), help)
        } else {
            let help = format!(
                "start in a state that finds `{name}` and passes it on, or move it to the context"
            );
            ("at the start".to_owned(), help)
        };
        let who = route.arm.map_or("the machine".to_owned(), |arm| {
            format!("the arm `{}`", chart.arm_name(arm))
        });
        let target = route
            .arm
            .and_then(|arm| self.model.arms[arm].target.as_ref());
        self.report.borrow_mut().at(target.map_or(name.span(), |it| it.span), format!(
            "nobody passes `{name}` when {who} enters `{entered}` {how}\nhelp: {help}\nnote: `#[default]` on `{name}` would enter `{entered}` with a made-up value; use it only if that is safe",
        ));
    }

    /// The initial child of `compound`. It is a call, so that code stays linear in the chart.
    fn fresh(&self, compound: StateId, arm: Option<ArmId>) -> TokenStream {
        let mut wanted = self.fresh.borrow_mut();
        if wanted.iter().all(|&(other, _)| other != compound) {
            wanted.push((compound, arm));
        }
        let function = format_ident!("__fresh_{compound}");
        quote!(#function(__p))
    }

    fn initial(&self, compound: StateId, arm: Option<ArmId>) -> TokenStream {
        let initial = self.model.chart.states[compound].initial;
        let route = Route::bare(initial.unwrap_or(compound + 1), arm);
        self.entered(Member::Child(compound), &route)
    }

    pub(super) fn initial_hook(&self) -> TokenStream {
        let initial = self.initial(ROOT, None);
        quote!(fn initial(__p: &__m::Parts<Self>) -> Self::State { #initial })
    }

    pub(super) fn fresh_functions(&self) -> TokenStream {
        let context = &self.model.context.ident;
        let mut functions = TokenStream::new();
        // Making one can ask for more.
        for done in 0.. {
            let Some((compound, arm)) = self.fresh.borrow().get(done).copied() else {
                break;
            };
            let (function, output) = (
                format_ident!("__fresh_{compound}"),
                self.layout.enum_name(compound),
            );
            let initial = self.initial(compound, arm);
            functions.extend(
                quote!(#[inline] fn #function(__p: &__m::Parts<#context>) -> #output { #initial }),
            );
        }
        functions
    }

    /// A member as the history state remembers it, or else as its default enters it.
    fn restored(&self, history: StateId, member: Member, arm: Option<ArmId>) -> TokenStream {
        let nowhere = Route::bare(ROOT, arm);
        let (chart, layout) = (&self.model.chart, &self.layout);
        let parent = chart.states[history].parent;
        let default = self.model.states[history].default.as_ref();
        let data = default
            .iter()
            .flat_map(|target| &target.data)
            .map(|(index, code)| {
                let (ctx, value) = (&self.model.ctx, &code.tokens);
                (*index, quote!({ let #ctx = &__p.context; #value }))
            });
        let route = Route {
            target: chart.states[history].initial.unwrap_or(parent),
            span: default.map(|target| target.span),
            arm,
            data: data.collect(),
        };
        let otherwise = self.entered(member, &route);
        let variable = member.variable();
        // Shallow history restores a child and its data, and enters again what is inside that.
        let shallow = |child: StateId, member: Member| match member {
            Member::Data(state, _) if state == child => self.copy(member),
            _ => self.entered(member, &nowhere),
        };
        let kept = match member {
            _ if chart.states[history].kind == Kind::DeepHistory => self.copy(member),
            Member::Child(state) if state == parent => {
                let arms = chart.substates(parent).map(|child| {
                    let was = layout.fields(child, None, Self::bind);
                    let now = layout.fields(child, None, |member| Some(shallow(child, member)));
                    quote!(#was => #now,)
                });
                quote!(match #variable { #(#arms)* })
            }
            _ if chart.states[member.state()].parent == parent => shallow(member.state(), member),
            _ => self.entered(member, &nowhere),
        };
        let (slot, pattern) = self.memory_slot(parent);
        quote!(match &__p.memory.#slot { __m::Some(#pattern) => #kept, __m::None => #otherwise })
    }

    /// Binds a member to its [`Member::variable`].
    pub(super) fn bind(member: Member) -> Option<TokenStream> {
        let variable = member.variable();
        Some(quote!(#variable))
    }

    /// A copy of the member that its variable refers to.
    fn copy(&self, member: Member) -> TokenStream {
        let variable = member.variable();
        match member {
            Member::Child(_) => quote!(#variable.__keep()),
            Member::Data(state, index) => {
                let ty = &self.layout.field(state, index).ty;
                let keep = quote_spanned!(ty.span()=> keep::<#ty>);
                quote!(__m::#keep(#variable))
            }
        }
    }

    /// The memory's field for `parent`, and a pattern that binds each member in it.
    pub(super) fn memory_slot(&self, parent: StateId) -> (proc_macro2::Literal, TokenStream) {
        let slot = self
            .layout
            .remembered
            .iter()
            .position(|&each| each == parent);
        let variables = self
            .layout
            .members_inside(parent)
            .into_iter()
            .map(Member::variable);
        (number(slot.unwrap_or(0)), quote!((#(#variables,)*)))
    }

    fn memory_copy(&self, parent: StateId) -> TokenStream {
        let copies = self
            .layout
            .members_inside(parent)
            .into_iter()
            .map(|member| self.copy(member));
        quote!((#(#copies,)*))
    }

    /// Records what is active inside `parent`, which is being left.
    pub(super) fn remember(&self, parent: StateId) -> TokenStream {
        let inside = self.layout.members_inside(parent);
        let pattern = self
            .layout
            .shape(parent, |it| Self::bind(it).filter(|_| inside.contains(&it)));
        let (slot, copy) = (self.memory_slot(parent).0, self.memory_copy(parent));
        quote!(if let __m::Some(#pattern) = &__p.state { __p.memory.#slot = __m::Some(#copy); })
    }

    pub(super) fn memory_type(&self) -> TokenStream {
        let (chart, layout) = (&self.model.chart, &self.layout);
        if layout.remembered.is_empty() {
            return TokenStream::new();
        }
        let fields = layout.remembered.iter().map(|&parent| {
            let types = layout
                .members_inside(parent)
                .into_iter()
                .map(|member| layout.type_of(member));
            quote!(::core::option::Option<(#(#types,)*)>)
        });
        let clones = layout.remembered.iter().map(|&parent| {
            let ((slot, pattern), copy) = (self.memory_slot(parent), self.memory_copy(parent));
            quote!(self.#slot.as_ref().map(|#pattern| #copy))
        });
        let is_kept = |&compound: &StateId| {
            chart
                .lineage(compound)
                .any(|at| layout.remembered.contains(&at))
        };
        let keeps = layout.compounds().filter(is_kept).map(|compound| {
            let name = layout.enum_name(compound);
            let arms = chart.substates(compound).map(|child| {
                let was = layout.fields(child, None, Self::bind);
                let copy = layout.fields(child, None, |member| Some(self.copy(member)));
                quote!(#was => #copy,)
            });
            quote!(impl #name { fn __keep(&self) -> Self { match self { #(#arms)* } } })
        });
        quote! {
            #[derive(::core::default::Default)]
            pub struct __Memory(#(#fields),*);

            impl ::core::clone::Clone for __Memory {
                fn clone(&self) -> Self {
                    __Memory(#(#clones),*)
                }
            }

            #(#keeps)*
        }
    }
}

//! The hooks that change a machine: arm bodies, entry and exit.
//!
//! Code that mentions state data gets it by value: the state is taken apart before it and put
//! together after it. So data reads like local variables, and rustc itself refuses an arm that
//! moves data out of a state that it does not leave.

use agent_chart::{ArmId, ROOT, Scope, StateId, Trigger, WaitKind};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::entering::Route;
use super::layout::{Member, Visible};
use super::select::peek;
use super::{Generator, number};
use crate::resolve::model::{Code, Target, WaitCode, first_span};

impl Generator<'_> {
    pub(super) fn act_hook(&self) -> TokenStream {
        let ctx = &self.model.ctx;
        let arms = (0..self.model.arms.len()).map(|arm| {
            let (id, code) = (number(arm), self.act(arm));
            let allows = &self.model.arms[arm].allows;
            quote!(#(#allows)* #id => #code,)
        });
        quote! {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn act(__p: &mut __m::Parts<Self>, __arm: usize, __cargo: &mut __m::ActionInput<Self>) {
                let #ctx = &mut __p.context;
                __p.state = __m::Some(match __arm { #(#arms)* _ => return });
            }
        }
    }

    /// The state data that an arm's body uses.
    pub(super) fn arm_data(&self, arm: ArmId) -> Visible<'_> {
        let code = &self.model.arms[arm];
        let is_bound = |name: &_| {
            code.pattern
                .as_ref()
                .is_some_and(|it| it.bindings.contains(name))
        };
        let is_used = |name: &_| code.actions().any(|it| it.mentions(name)) && !is_bound(name);
        self.layout
            .visible(self.model.chart.arms[arm].state, is_used)
    }

    /// The arm's body, and then the next state, or `return` if it stays. One assignment for all the arms
    /// is far less for rustc to check than one in each.
    fn act(&self, arm: ArmId) -> TokenStream {
        let (chart, code) = (&self.model.chart, &self.model.arms[arm]);
        if chart.arms[arm].trigger.offered_tool().is_some() {
            let check = self.check_pattern(arm);
            return quote!({ #check return });
        }
        let (data, bindings, body) = (self.arm_data(arm), self.bindings(arm), &code.body.tokens);
        let source = chart.arms[arm].state;
        let frozen = self.frozen_context(source);
        let bound = |mut value: TokenStream| {
            for each in code.lets.iter().rev() {
                let (pattern, matched) = (&each.pattern, &each.value.tokens);
                value = quote!(match #matched { #pattern => { #value } _ => __m::guard_changed() });
            }
            quote!(#frozen #bindings #value)
        };
        let Some(target) = &code.target else {
            let action = self.borrowing(source, &data, bound(body.clone()));
            return quote!({ { #action } return });
        };
        let variables: Vec<_> = target
            .data
            .iter()
            .map(|(index, _)| format_ident!("__passed_{index}"))
            .collect();
        let action = if !target.data.is_empty() {
            let types = target
                .data
                .iter()
                .map(|&(index, _)| &self.layout.field(target.state, index).ty);
            let values = target.data.iter().map(|(_, value)| &value.tokens);
            let action = bound(quote!(#body (#(#values,)*)));
            quote!(let (#(#variables,)*): (#(#types,)*) = { #action };)
        } else if !bindings.is_empty() || !body.is_empty() {
            let action = bound(body.clone());
            quote!({ #action })
        } else {
            TokenStream::new()
        };
        let passed = target.data.iter().zip(&variables);
        let route = Route {
            target: target.state,
            span: Some(target.span),
            arm: Some(arm),
            data: passed
                .map(|((index, _), variable)| (*index, quote!(#variable)))
                .collect(),
        };
        let scope = chart.scope(chart.arms[arm].state, target.state);
        let (Scope::Inside(top) | Scope::Region(top)) = scope;
        let holder = self.layout.holder(top);
        let is_left = |member: Member| {
            chart.contains(top, member.state())
                && (scope == Scope::Region(top) || member.is_inside(top))
        };
        let next = match top {
            ROOT => self.entered(Member::Child(ROOT), &route),
            _ => self.layout.shape(top, |member| match is_left(member) {
                true => Some(self.entered(member, &route)),
                false => Some(kept(&data, member)),
            }),
        };
        let deepest = data.innermost().map(|state| self.layout.holder(state));
        let deepest = deepest.map_or(holder, |it| it.max(holder));
        let apart = self.take_apart((source, deepest), &data, is_left);
        let quarantine = chart.quarantine_of(source);
        let sealed = quarantine.filter(|&it| is_left(Member::Data(it, 0)));
        let sealed = sealed.map(|it| self.sealed(it, target, &data));
        match apart.is_empty() && action.is_empty() && sealed.is_none() {
            true => next,
            false => quote!({ #apart #action #sealed #next }),
        }
    }

    /// In a quarantine, binds `ctx` again so that it can only be read.
    fn frozen_context(&self, state: StateId) -> Option<TokenStream> {
        let ctx = &self.model.ctx;
        self.is_frozen(state, ROOT)
            .then(|| quote!(let #ctx = &*#ctx;))
    }

    /// Whether the code of `state` is in a quarantine that the data of `owner` is outside of.
    fn is_frozen(&self, state: StateId, owner: StateId) -> bool {
        let chart = &self.model.chart;
        let quarantine = chart.quarantine_of(state);
        quarantine.is_some_and(|it| !chart.contains(it, owner)) && !self.model.has_reported_leaks
    }

    /// For an arm that leaves `quarantine`: has rustc check that all it passes is closed, and hides the
    /// quarantine's data from the defaults of the states that it enters.
    fn sealed(&self, quarantine: StateId, target: &Target, data: &Visible<'_>) -> TokenStream {
        let checks = target.data.iter().map(|(index, value)| {
            let at = Span::call_site().located_at(first_span(&value.tokens));
            let variable = format_ident!("__passed_{index}", span = at);
            quote_spanned!(at=> let #variable = __m::closed(#variable);)
        });
        let inner = data
            .0
            .iter()
            .filter(|(member, _)| self.model.chart.contains(quarantine, member.state()));
        let hidden = inner.map(|(_, name)| name);
        quote!(#(#checks)* #(let #hidden = ();)*)
    }

    /// Moves the state into variables, down to the variant of `deepest`, and drops what `is_left`
    /// and the code of `user` does not use.
    fn take_apart(
        &self,
        (user, deepest): (StateId, StateId),
        data: &Visible<'_>,
        is_left: impl Fn(Member) -> bool,
    ) -> TokenStream {
        if deepest == ROOT {
            return TokenStream::new();
        }
        let pattern = self
            .layout
            .shape(deepest, |member| match data.name(member) {
                Some(name) if self.is_frozen(user, member.state()) => Some(quote!(#name)),
                Some(name) => Some(quote_spanned!(name.span()=> mut #name)),
                None if is_left(member) => None,
                None => Self::bind(member),
            });
        quote!(let __m::Some(#pattern) = __p.state.take() else { __m::impossible_state() };)
    }

    /// The `code` of `user`, which has the use of `data` and leaves the states as they are.
    fn borrowing(&self, user: StateId, data: &Visible<'_>, code: TokenStream) -> TokenStream {
        let Some(innermost) = data.innermost() else {
            return code;
        };
        let apart = self.take_apart((user, innermost), data, |_| false);
        let together = self
            .layout
            .shape(innermost, |member| Some(kept(data, member)));
        quote!(#apart { #code } __p.state = __m::Some(#together);)
    }

    /// Binds the names of the arm's pattern.
    fn bindings(&self, arm: ArmId) -> TokenStream {
        let Some(pattern) = &self.model.arms[arm].pattern else {
            return TokenStream::new();
        };
        let ((input, whole, name), tokens) = (self.payload(arm), &pattern.tokens);
        if pattern.bindings.is_empty() {
            return self.check_pattern(arm);
        }
        if !self.shares_payload(arm) {
            return quote! {
                let #whole = __cargo.#input.take() else { __m::impossible_state() };
                let (#tokens) = #name else { __m::impossible_state() };
            };
        }
        let names = &pattern.bindings;
        let copies = names.iter().map(|name| {
            let share = quote_spanned!(name.span()=> share(&#name));
            quote!(__m::#share)
        });
        let copies = peek(
            "'__payload",
            quote_spanned!(name.span()=> *#name),
            &quote!(#tokens),
            quote!((#(#copies,)*)),
            quote!(__m::impossible_state()),
        );
        quote! {
            let #whole = &__cargo.#input else { __m::impossible_state() };
            let (#(mut #names,)*) = #copies;
        }
    }

    /// Only has rustc check the arm's pattern. Another region may have taken the payload.
    fn check_pattern(&self, arm: ArmId) -> TokenStream {
        let Some(pattern) = &self.model.arms[arm].pattern else {
            return TokenStream::new();
        };
        let ((input, whole, name), tokens) = (self.payload(arm), &pattern.tokens);
        let place = quote_spanned!(name.span()=> *#name);
        let check = peek(
            "'__payload",
            place,
            &quote!(#tokens),
            quote!(true),
            quote!(false),
        );
        quote!(if let #whole = &__cargo.#input { let _ = #check; })
    }

    /// Whether an arm in another region can take the same event, and needs its payload too.
    fn shares_payload(&self, arm: ArmId) -> bool {
        let chart = &self.model.chart;
        let ours = &chart.arms[arm];
        let in_region = chart
            .lineage(ours.state)
            .any(|at| self.layout.holder(at) != at);
        in_region
            && matches!(ours.trigger, Trigger::Event(_))
            && chart
                .arms
                .iter()
                .zip(&self.model.arms)
                .any(|(other, code)| {
                    other.trigger == ours.trigger
                        && code
                            .pattern
                            .as_ref()
                            .is_some_and(|it| !it.bindings.is_empty())
                        && chart.are_orthogonal(ours.state, other.state)
                })
    }

    pub(super) fn enter_hook(&self) -> TokenStream {
        self.state_hook(quote!(enter), |state| {
            let mut users: Vec<&Code> = self.model.states[state].entry.iter().collect();
            let mut code: TokenStream = users
                .iter()
                .map(|it| &it.tokens)
                .map(|it| quote!({ #it }))
                .collect();
            for wait in self.model.chart.waits_of(state) {
                let place = [number(state), number(wait)];
                match (&self.model.waits[wait], &self.model.chart.waits[wait].kind) {
                    (WaitCode::Timer(duration), _) => {
                        users.push(duration);
                        let duration = &duration.tokens;
                        let ty = quote_spanned!(first_span(duration)=> ::core::time::Duration);
                        code.extend(quote! {
                            let __after: #ty = #duration;
                            __p.agenda.after(#(#place,)* __after);
                        });
                    }
                    (
                        WaitCode::Actor {
                            arguments: Some(arguments),
                            ..
                        },
                        &WaitKind::Actor(actor),
                    ) => {
                        users.extend(arguments);
                        let call = self.call(actor, arguments);
                        code.extend(
                            quote!(let __call = #call; __p.agenda.call(#(#place,)* __call);),
                        );
                    }
                    (WaitCode::Actor { .. } | WaitCode::Model(_), _) => {}
                }
            }
            let data = self
                .layout
                .visible(state, |name| users.iter().any(|it| it.mentions(name)));
            self.borrowing(state, &data, code)
        })
    }

    pub(super) fn exit_hook(&self) -> TokenStream {
        self.state_hook(quote!(exit), |state| {
            let mut code = TokenStream::new();
            if self.layout.remembered.contains(&state) {
                code = self.remember(state);
            }
            if let Some(exit) = &self.model.states[state].exit {
                let data = self.layout.visible(state, |name| exit.mentions(name));
                code.extend(self.borrowing(state, &data, exit.tokens.clone()));
            }
            code
        })
    }

    fn state_hook(
        &self,
        name: TokenStream,
        code_of: impl Fn(StateId) -> TokenStream,
    ) -> TokenStream {
        let states = (1..self.model.states.len()).filter_map(|state| {
            let (id, code) = (number(state), code_of(state));
            let allows = &self.model.states[state].allows;
            let frozen = self.frozen_context(state);
            (!code.is_empty()).then(|| quote!(#(#allows)* #id => { #frozen #code }))
        });
        let (ctx, states) = (&self.model.ctx, states.collect::<TokenStream>());
        if states.is_empty() {
            return states;
        }
        quote! {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn #name(__p: &mut __m::Parts<Self>, __at: usize) {
                let #ctx = &mut __p.context;
                match __at { #states _ => {} }
            }
        }
    }
}

/// The variable that holds a member while the state is apart.
fn kept(data: &Visible<'_>, member: Member) -> TokenStream {
    let name = data
        .name(member)
        .cloned()
        .unwrap_or_else(|| member.variable());
    quote!(#name)
}

//! The hooks that only look: which arm an input takes, and why none does.

use agent_chart::{ArmId, ResultPattern, StateId, Trigger, WaitKind};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Lifetime;

use super::tools::{call_variant, result_variant};
use super::{Generator, number};
use crate::resolve::arms::is_result;
use crate::resolve::model::{Code, Pattern, Reason, WaitCode, first_span};

/// Evaluates `value` with `pattern`'s bindings at the types that a by-value `match` would give
/// them, though `place` is only borrowed. Bindings move once their guard has passed, and this
/// guard never ends.
pub(super) fn peek(
    label: &str,
    place: TokenStream,
    pattern: &TokenStream,
    value: TokenStream,
    otherwise: TokenStream,
) -> TokenStream {
    let label = Lifetime::new(label, Span::call_site());
    quote!(#label: { match #place { #pattern if break #label (#value) => {} _ => {} } #otherwise })
}

impl Generator<'_> {
    pub(super) fn select_hook(&self) -> TokenStream {
        let ctx = &self.model.ctx;
        let states = self.by_state_and_trigger(|arms| Some(self.choice(arms)), quote!(__Pass));
        quote! {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn select(#ctx: &Self, __s: &Self::State, __at: usize, __on: &__m::GuardInput<'_, Self>) -> __m::Choice {
                use __m::Choice::{Pass as __Pass, Refuse as __Refuse, Take as __Take};
                #states
            }
        }
    }

    pub(super) fn reason_hook(&self) -> TokenStream {
        if self.model.arms.iter().all(|arm| arm.reason.is_none()) {
            return TokenStream::new();
        }
        let reasons = |arms: &[ArmId]| {
            let reasons: Vec<TokenStream> =
                arms.iter().filter_map(|&arm| self.reason(arm)).collect();
            (!reasons.is_empty()).then(|| quote!(__m::None #(.or_else(|| #reasons))*))
        };
        let (ctx, states) = (
            &self.model.ctx,
            self.by_state_and_trigger(reasons, quote!(__m::None)),
        );
        quote! {
            fn reason(#ctx: &Self, __s: &Self::State, __at: usize, __on: &__m::GuardInput<'_, Self>) -> __m::Reason {
                #states
            }
        }
    }

    /// A `match` on the state and then the input, with `answer` for each group of arms.
    fn by_state_and_trigger(
        &self,
        answer: impl Fn(&[ArmId]) -> Option<TokenStream>,
        otherwise: TokenStream,
    ) -> TokenStream {
        let chart = &self.model.chart;
        let signal = |&arm: &ArmId| chart.arms[arm].trigger.signal();
        let states = (0..chart.states.len()).filter_map(|state| {
            let mut arms: Vec<ArmId> = chart.arms_of(state).collect();
            arms.sort_by_key(signal);
            let groups = arms.chunk_by(|one, other| signal(one) == signal(other));
            let groups = groups.filter_map(|arms| {
                let (signal, answer) = (number(signal(&arms[0])), answer(arms)?);
                Some(quote!(#signal => #answer,))
            });
            let (state, groups) = (number(state), groups.collect::<TokenStream>());
            (!groups.is_empty())
                .then(|| quote!(#state => match __signal { #groups _ => #otherwise },))
        });
        quote!(let __signal = __on.signal; match __at { #(#states)* _ => #otherwise })
    }

    /// The first of `arms` that holds. Hidden arms are emitted too, so their guards are checked.
    fn choice(&self, arms: &[ArmId]) -> TokenStream {
        let take = |arm: ArmId| {
            let arm = number(arm);
            quote!(__Take(#arm))
        };
        let conditions: Vec<_> = arms
            .iter()
            .map(|&arm| (self.condition(arm), take(arm)))
            .collect();
        if let [(None, only)] = &conditions[..] {
            return only.clone();
        }
        let branches = conditions.into_iter().map(|(condition, take)| {
            let condition = condition.unwrap_or_else(|| quote!(true));
            quote!(if #condition { #take } else)
        });
        quote!(#(#branches)* { __Refuse })
    }

    fn condition(&self, arm: ArmId) -> Option<TokenStream> {
        let (declared, code) = (&self.model.chart.arms[arm], &self.model.arms[arm]);
        let allows = &code.allows;
        // On its own, a guard that is not a `bool` is reported as just that.
        let test = |code: &Code| {
            let guard = &code.tokens;
            let ty = Ident::new("bool", first_span(guard));
            quote!({ #(#allows)* let __holds: #ty = #guard; __holds })
        };
        let guard = code.guard.as_ref().map(test);
        let is_result = is_result(declared.trigger);
        let on_payload = match &code.pattern {
            Some(pattern) if is_result || pattern.refutable || guard.is_some() => {
                // With no payload to look at, the event may yet be taken.
                let (guard, unknown) = (guard.unwrap_or_else(|| quote!(true)), !is_result);
                Some(self.with_payload(arm, pattern, guard, quote!(false), quote!(#unknown)))
            }
            _ => guard,
        };
        let condition = match (code.precondition.as_ref().map(test), on_payload) {
            (Some(first), Some(second)) => quote!((#first) && (#second)),
            (first, second) => first.or(second)?,
        };
        let guards = code.precondition.iter().chain(&code.guard);
        let condition = self.with_data(declared.state, guards, condition, quote!(false));
        Some(quote!((#condition)))
    }

    fn reason(&self, arm: ArmId) -> Option<TokenStream> {
        let (state, reason) = (
            self.model.chart.arms[arm].state,
            &self.model.arms[arm].reason,
        );
        Some(self.reason_text(state, reason.as_ref()?, Some(arm)))
    }

    /// A reason in `state`, which sees the bindings of its `arm` if it is on one.
    pub(super) fn reason_text(
        &self,
        state: StateId,
        reason: &Reason,
        arm: Option<ArmId>,
    ) -> TokenStream {
        let Some(format) = &reason.format else {
            let text = &reason.text;
            return quote!(__m::Some(::std::borrow::Cow::Borrowed(#text)));
        };
        let text = &format.tokens;
        let mut text = quote!(__m::Some(::std::borrow::Cow::Owned(#text)));
        if let Some(arm) = arm
            && let Some(pattern) = &self.model.arms[arm].pattern
            && pattern.bindings.iter().any(|name| format.mentions(name))
        {
            text = self.with_payload(arm, pattern, text, quote!(__m::None), quote!(__m::None));
        }
        self.with_data(state, [format].into_iter(), text, quote!(__m::None))
    }

    /// `value`, with the state data that `users` mention in scope.
    pub(super) fn with_data<'c>(
        &self,
        state: StateId,
        users: impl Iterator<Item = &'c Code> + Clone,
        value: TokenStream,
        otherwise: TokenStream,
    ) -> TokenStream {
        let data = self
            .layout
            .visible(state, |name| users.clone().any(|code| code.mentions(name)));
        let Some(innermost) = data.innermost() else {
            return value;
        };
        let pattern = self.layout.shape(innermost, |member| {
            data.name(member).map(|name| quote!(#name))
        });
        peek("'__data", quote!(*__s), &pattern, value, otherwise)
    }

    /// `value`, with the arm's bindings in scope; `mismatch` if its pattern fails; or `absent`.
    fn with_payload(
        &self,
        arm: ArmId,
        pattern: &Pattern,
        value: TokenStream,
        mismatch: TokenStream,
        absent: TokenStream,
    ) -> TokenStream {
        let (input, whole, name) = self.payload(arm);
        let (place, tokens) = (quote_spanned!(name.span()=> *#name), &pattern.tokens);
        let value = peek("'__payload", place, &quote!(#tokens), value, mismatch);
        quote!(match __on.#input { #whole => #value, _ => #absent })
    }

    /// The field of the input that an arm's pattern is for, a pattern for that field, and the
    /// variable that this binds to the event or the result.
    ///
    /// The variable has one span wherever the arm's pattern is used, so rustc folds its errors
    /// about that pattern into one.
    pub(super) fn payload(&self, arm: ArmId) -> (TokenStream, TokenStream, Ident) {
        let model = self.model;
        let arms = &model.chart.arms;
        let tool_of = |offer: ArmId| arms[offer].trigger.offered_tool().unwrap_or(0);
        let mut span = first_span(&model.arms[arm].place);
        let variant = match arms[arm].trigger {
            Trigger::Actor(wait, _)
                if let WaitKind::Actor(actor) = model.chart.waits[wait].kind
                    && let WaitCode::Actor { span: call, .. } = model.waits[wait] =>
            {
                span = call;
                format_ident!("A{actor}")
            }
            Trigger::Tool(tool) | Trigger::SharedTool(tool) => call_variant(tool),
            Trigger::Returned(offer, ResultPattern::Unknown) => call_variant(tool_of(offer)),
            Trigger::Returned(offer, _) => result_variant(tool_of(offer)),
            Trigger::Said => format_ident!("Said"),
            Trigger::Failed => format_ident!("Failed"),
            _ => {
                let name = Ident::new("__input", span);
                return (quote!(event), quote!(__m::Some(#name)), name);
            }
        };
        let name = Ident::new("__input", span);
        (
            quote!(reply),
            quote!(__m::Some(__Reply::#variant(#name))),
            name,
        )
    }
}

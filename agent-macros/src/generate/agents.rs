//! The hooks of `model!`: its conversation, instructions and settings, and the enum of named models.

use agent_chart::{ROOT, StateId};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::{Generator, number};
use crate::resolve::model::{AgentCode, WaitCode, first_span};

impl Generator<'_> {
    fn agents(&self) -> impl Iterator<Item = (StateId, &AgentCode)> {
        let waits = self.model.chart.waits.iter().zip(&self.model.waits);
        waits.filter_map(|(wait, code)| match code {
            WaitCode::Model(agent) => Some((wait.state, &**agent)),
            _ => None,
        })
    }

    pub(super) fn has_models(&self) -> bool {
        self.agents().next().is_some()
    }

    pub(super) fn agent_hooks(&self) -> TokenStream {
        if !self.has_models() {
            return TokenStream::new();
        }
        let ctx = &self.model.ctx;
        let each = |code: &dyn Fn(StateId, &AgentCode) -> Option<TokenStream>| -> TokenStream {
            let arms = self.agents().filter_map(|(state, agent)| {
                let (id, code) = (number(state), code(state, agent)?);
                let allows = &self.model.states[state].allows;
                Some(quote!(#(#allows)* #id => { #code }))
            });
            arms.collect()
        };
        let shared = each(&|state, agent| self.conversation(state, agent, quote!(&), quote!(get)));
        let unique =
            each(&|state, agent| self.conversation(state, agent, quote!(&mut), quote!(get_mut)));
        let instructions = each(&|state, agent| {
            let (text, users) = (agent.instructions.tokens.clone(), [&agent.instructions]);
            Some(self.with_data(
                state,
                users.into_iter(),
                text,
                quote!(__m::impossible_state()),
            ))
        });
        let settings = each(&|state, agent| {
            let limits = agent.limits.iter().map(|(name, value)| {
                let value = &value.tokens;
                quote!(__settings.#name = #value;)
            });
            let users = agent.limits.iter().map(|(_, value)| value);
            let set = self.with_data(state, users, quote!({ #(#limits)* true }), quote!(false));
            Some(quote!(let _ = #set;))
        });
        let reasons =
            each(&|state, agent| Some(self.reason_text(state, agent.reason.as_ref()?, None)));
        let sight =
            quote!(#ctx: &Self, __s: &Self::State, __at: usize, __on: &__m::GuardInput<'_, Self>);
        quote! {
            fn conversation<'__a>(#ctx: &'__a Self, __s: &'__a Self::State, __at: usize) -> ::core::option::Option<&'__a __m::Conversation> {
                match __at { #shared _ => __m::None }
            }

            fn conversation_mut<'__a>(#ctx: &'__a mut Self, __s: &'__a mut Self::State, __at: usize) -> ::core::option::Option<&'__a mut __m::Conversation> {
                match __at { #unique _ => __m::None }
            }

            fn instructions(#sight) -> ::std::string::String {
                match __at { #instructions _ => __m::impossible_state() }
            }

            fn settings(#sight, __settings: &mut __m::Settings) {
                match __at { #settings _ => {} }
            }

            fn why_not_offered(#sight) -> __m::Reason {
                match __at { #reasons _ => __m::None }
            }

            fn said(__text: ::std::string::String) -> __Reply {
                __Reply::Said(__text)
            }

            fn failed(__error: __m::Failure) -> __Reply {
                __Reply::Failed(__error)
            }
        }
    }

    fn conversation(
        &self,
        state: StateId,
        agent: &AgentCode,
        borrow: TokenStream,
        getter: TokenStream,
    ) -> Option<TokenStream> {
        let place = agent.conversation.as_ref()?;
        let (root, fields) = (&place.root, &place.fields);
        let span = first_span(&place.tokens);
        let is_context = self.model.chart.agent(state)?.owner == ROOT;
        let path = quote_spanned!(span=> (*#root) #(.#fields)*);
        // Both hooks make the same call, so that rustc folds their errors into one.
        let access = Ident::new("access", span);
        let found = quote_spanned!(span=> __m::Some((__m::#access(&#path).#getter)(#borrow #path)));
        if is_context {
            return Some(found);
        }
        let data = self.layout.visible(state, |name| name == root);
        let pattern = (self.layout).shape(data.innermost()?, |member| {
            data.name(member).map(|_| quote!(#root))
        });
        Some(quote!(match __s { #pattern => #found, _ => __m::None }))
    }

    fn model_names(&self) -> Vec<&Ident> {
        let mut names = Vec::new();
        for name in self.agents().flat_map(|(_, agent)| &agent.models) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        names
    }

    pub(super) fn model_enum(&self) -> TokenStream {
        let (context, core, names) = (&self.model.context, &self.core, self.model_names());
        // Tools and conversations are behind this feature too, and would each be an error of their own.
        let needs_run = self.agents().next().map(|(_, agent)| {
            let check = Ident::new("__needs_feature_run", agent.name.span());
            quote!(#core::#check!();)
        });
        if names.is_empty() {
            return quote!(#needs_run);
        }
        let (machine, visibility) = (&context.ident, &context.vis);
        let name = format_ident!("{machine}Model");
        let doc = format!("The models that [`{machine}`] names, for `Run::model_for`.");
        let texts = Vec::from_iter(names.iter().map(ToString::to_string));
        let docs = texts.iter().map(|it| format!("The model named `{it}`."));
        quote! {
            #needs_run

            #[doc = #doc]
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            #[allow(dead_code, clippy::enum_variant_names)]
            #visibility enum #name { #(#[doc = #docs] #names),* }

            impl #core::machine::ModelName<#machine> for #name {
                fn name(self) -> &'static str {
                    match self { #(Self::#names => #texts),* }
                }
            }
        }
    }
}

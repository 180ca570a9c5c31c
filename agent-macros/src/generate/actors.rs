//! The actors' trait, and the enums that carry calls and results to and from it.

use agent_chart::ActorId;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ReturnType, Stmt, TraitItem, parse_quote};

use super::Generator;
use crate::resolve::model::{ActorCode, Code, Coverage, WaitCode};

pub(super) fn variant(actor: ActorId) -> Ident {
    format_ident!("A{actor}")
}

/// A variable for each argument.
pub(super) fn arguments(actor: &ActorCode) -> Vec<Ident> {
    (0..actor.parameters.len())
        .map(|index| format_ident!("__argument_{index}"))
        .collect()
}

impl Generator<'_> {
    /// The trait as declared, but promising futures that can move between threads. An `impl`
    /// still writes `async fn`.
    pub(super) fn actor_trait(&self) -> TokenStream {
        let Some(mut item) = self.model.actor_trait.clone() else {
            return TokenStream::new();
        };
        item.supertraits.push(parse_quote!(::core::marker::Send));
        item.supertraits.push(parse_quote!(::core::marker::Sync));
        for member in &mut item.items {
            if let TraitItem::Fn(method) = member
                && method.sig.asyncness.take().is_some()
            {
                let output = match &method.sig.output {
                    ReturnType::Default => quote!(()),
                    ReturnType::Type(_, ty) => quote!(#ty),
                };
                method.sig.output = parse_quote!(-> impl ::core::future::Future<Output = #output> + ::core::marker::Send);
                if let Some(body) = &mut method.default {
                    // A placeholder has no use for most arguments, and they keep their names for the docs.
                    method
                        .attrs
                        .push(parse_quote!(#[allow(unused_variables, unreachable_code, clippy::manual_async_fn, clippy::diverging_sub_expression)]));
                    // The body may be half typed, so it is not parsed again.
                    let at = Span::call_site().located_at(body.brace_token.span.open());
                    let future =
                        quote_spanned!(at=> async move { let output: #output = #body; output });
                    body.stmts = vec![Stmt::Expr(Expr::Verbatim(future), None)];
                }
            }
        }
        quote!(#item)
    }

    /// The call that a state makes. Each argument is checked against its parameter's type.
    pub(super) fn call(&self, actor: ActorId, given: &[Code]) -> TokenStream {
        let (code, variant) = (&self.model.actors[actor], variant(actor));
        let (names, types) = (arguments(code), code.parameters.iter().map(|(_, ty)| ty));
        let values = given.iter().map(|it| &it.tokens);
        quote!({ #(let #names: #types = #values;)* __Call::#variant(#(#names),*) })
    }

    pub(super) fn has_nothing_to_bind(&self) -> bool {
        self.model.actors.is_empty() && self.model.tools.is_empty() && !self.has_models()
    }

    pub(super) fn actor_impls(&self) -> TokenStream {
        let (model, actors) = (self.model, &self.model.actors);
        let machine = &model.context.ident;
        if self.has_nothing_to_bind() {
            return quote! {
                #[doc(hidden)]
                impl<__A, __I> __m::Bind<__A, __I> for #machine {
                    fn call(_: &__A, call: __m::Never, _: &__I) -> impl ::core::future::Future<Output = __m::Never> + ::core::marker::Send {
                        ::core::future::ready(call)
                    }
                }
            };
        }
        let none = parse_quote!(
            trait __NoActors {}
        );
        let has_methods = !actors.is_empty() || !model.tools.is_empty();
        let item = model
            .actor_trait
            .as_ref()
            .filter(|_| has_methods)
            .unwrap_or(&none);
        let name = &item.ident;
        let variants: Vec<Ident> = (0..actors.len()).map(variant).collect();
        let parameters = actors.iter().map(|actor| {
            let types = actor.parameters.iter().map(|(_, ty)| ty);
            quote!(#(#types),*)
        });
        let outputs = actors.iter().map(|actor| &actor.output);
        let clones = actors.iter().zip(&variants).map(|(actor, variant)| {
            let names = arguments(actor);
            let again = actor
                .parameters
                .iter()
                .map(|(_, ty)| quote_spanned!(ty.span()=> again::<#ty>));
            quote!(__Call::#variant(#(#names),*) => __Call::#variant(#(__m::#again(#names)),*),)
        });
        let calls = actors.iter().zip(&variants).map(|(actor, variant)| {
            let (method, names) = (&actor.name, arguments(actor));
            let mut passed: Vec<TokenStream> = names.iter().map(|name| quote!(#name)).collect();
            if let Some((position, _)) = actor.invocation.as_ref().filter(|_| !actor.broken) {
                passed.insert(*position, quote!(__invocation));
            }
            let reply = match actor.broken {
                true => quote!(__m::impossible_state()),
                false => {
                    quote!(__Reply::#variant(<__A as #name>::#method(__actors #(, #passed)*).await))
                }
            };
            quote!(__Call::#variant(#(#names),*) => #reply,)
        });
        let (generic, invocation) = match actors.iter().find_map(|actor| actor.invocation.as_ref())
        {
            Some((_, ty)) => (None, quote!(#ty)),
            None => (Some(quote!(__I: ::core::marker::Sync)), quote!(__I)),
        };
        let has_default =
            |member: &TraitItem| matches!(member, TraitItem::Fn(it) if it.default.is_some());
        let stands_alone = item.supertraits.is_empty() && item.items.iter().all(has_default);
        let placeholders = match has_methods {
            true => stands_alone.then(|| quote!(impl #name for () {})),
            false => Some(
                quote!(trait #name: ::core::marker::Sync {} impl<__A: ::core::marker::Sync> #name for __A {}),
            ),
        };
        let (tool_variants, tool_bindings) = (self.tool_variants(), self.tool_bindings(name));
        let clone = match actors.is_empty() {
            true => quote!(match *self {}),
            false => quote!(match self { #(#clones)* }),
        };
        let coverage = self.coverage();
        quote! {
            pub enum __Call { #(#variants(#parameters)),* }
            #[allow(clippy::large_enum_variant)]
            pub enum __Reply { #(#variants(#outputs),)* #tool_variants }

            impl ::core::clone::Clone for __Call {
                fn clone(&self) -> Self {
                    #clone
                }
            }

            #[diagnostic::do_not_recommend]
            #[doc(hidden)]
            impl<__A: #name, #generic> __m::Bind<__A, #invocation> for #machine {
                async fn call(__actors: &__A, __call: __Call, __invocation: &#invocation) -> __Reply {
                    match __call { #(#calls)* }
                }

                #tool_bindings
            }

            #placeholders
            #coverage
        }
    }

    /// Has rustc check that the unguarded arms of each call cover every result.
    fn coverage(&self) -> TokenStream {
        let of_actors = self.model.waits.iter().filter_map(|wait| match wait {
            WaitCode::Actor { coverage, .. } => coverage.as_deref(),
            _ => None,
        });
        let of_tools = self
            .model
            .arms
            .iter()
            .filter_map(|arm| arm.coverage.as_ref());
        let checks = of_actors.chain(of_tools).map(|coverage| {
            let Coverage {
                output,
                patterns,
                start,
                end,
            } = coverage;
            let result = Ident::new("__input", *start);
            // With these spans, rustc suggests the missing arm where it belongs.
            let arms = quote_spanned!(*end=> { #(#patterns => (),)* });
            let check = quote_spanned!(*start=> match #result #arms);
            quote!(const _: fn(#output) = |#result| #check;)
        });
        checks.collect()
    }
}

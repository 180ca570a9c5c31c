//! Typed handles, for a machine declared `#[machine(handles)]`.
//!
//! One handle type has a `send_` method for every event. Each is bounded by a trait that belongs
//! to the state, so that its error can say what the state does accept.

use agent_chart::StateId;
use heck::ToSnakeCase;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::Generator;
use crate::report::{Loss, list};

/// Shows generated code at the user's `name`, so that a note about it quotes that line and not
/// the whole machine. Lints still see it as generated.
fn at(name: &Ident) -> Span {
    Span::call_site().located_at(name.span())
}

impl Generator<'_> {
    /// The handle type, and the module of markers.
    fn handle_names(&self) -> (Ident, Ident) {
        let name = &self.model.chart.name;
        let snake = name.to_snake_case();
        let module = match snake.starts_with(char::is_alphabetic) {
            true => format_ident!("{snake}_states"),
            false => format_ident!("_{snake}_states"),
        };
        (format_ident!("{name}At"), module)
    }

    fn holdable(&self) -> impl Iterator<Item = StateId> {
        let states = &self.model.chart.states;
        (1..states.len()).filter(|&state| !states[state].kind.is_history())
    }

    pub(super) fn handle_types(&self) -> TokenStream {
        let model = self.model;
        if !model.options.handles {
            return TokenStream::new();
        }
        let (core, machine, visibility) = (&self.core, &model.context.ident, &model.context.vis);
        let (handle, module) = self.handle_names();
        let markers = self.holdable().map(|state| {
            let name = &model.states[state].name;
            let doc = format!("Stands for the state `{name}`.");
            quote!(#[doc = #doc] #[derive(Clone, Copy, Debug)] pub struct #name;)
        });
        let events = model.events.iter().map(|event| {
            let name = &event.name;
            quote_spanned!(at(name)=> pub struct #name;)
        });
        let senders = self.senders();
        let rules = self.holdable().map(|state| self.rule(state));
        let module_doc = format!("The states of `{machine}` as types, for `Machine::at`.");
        let handle_doc =
            format!("A [`{machine}`] that is known to be in the state `S`, from `Machine::at`.");
        quote! {
            #[doc = #module_doc]
            #[allow(dead_code, non_camel_case_types, clippy::upper_case_acronyms)]
            #visibility mod #module {
                #(#markers)*

                #[doc(hidden)]
                pub mod events {
                    #(#events)*
                }

                #[doc(hidden)]
                pub mod rules {
                    pub trait Accepts<E> {}
                    #(#rules)*
                }
            }

            #[doc = #handle_doc]
            #[allow(dead_code)]
            #visibility struct #handle<'a, S>(#core::machine::support::Held<'a, #machine>, ::core::marker::PhantomData<S>);

            #[allow(dead_code, private_interfaces)]
            impl<InState> #handle<'_, InState> { #senders }
        }
    }

    /// What one state accepts, and what to say about anything else.
    fn rule(&self, state: StateId) -> TokenStream {
        let name = &self.model.states[state].name;
        let mut taken = self.taken_in(state);
        // An arm that was lost to a mistake may have been for any event.
        if [Loss::Event, Loss::Arms]
            .into_iter()
            .any(|loss| self.report.borrow().has_lost(loss))
        {
            taken.extend(0..self.model.events.len());
        }
        let events: Vec<&Ident> = taken
            .into_iter()
            .map(|it| &self.model.events[it].name)
            .collect();
        let names: Vec<String> = events.iter().map(|event| event.to_string()).collect();
        let accepted = match list(&names.iter().map(String::as_str).collect::<Vec<_>>()) {
            none if none.is_empty() => "no events".to_owned(),
            some => format!("only {some}"),
        };
        let message =
            format!("the state `{name}` does not accept `{{Self}}`; it accepts {accepted}");
        let (label, rule) = (
            format!("not accepted in `{name}`"),
            format_ident!("AcceptedIn{}", name, span = at(name)),
        );
        // rustc shows a rule's message only if the rule is about another type than `Accepts` is.
        quote_spanned! {at(name)=>
            #[diagnostic::on_unimplemented(message = #message, label = #label)]
            pub trait #rule {}
            #(#[diagnostic::do_not_recommend] impl #rule for super::events::#events {})*
            impl<E> Accepts<E> for super::#name where E: #rule {}
        }
    }

    /// A method for each event.
    fn senders(&self) -> TokenStream {
        let (model, core, module) = (self.model, &self.core, self.handle_names().1);
        let events = &model.event_enum.ident;
        let senders = model.events.iter().enumerate().filter(|(_, event)| !event.broken).map(|(id, event)| {
            let (name, variant) = (&event.name, self.event_variant(id));
            let method = format_ident!("send_{}", model.chart.events[id].name.to_snake_case(), span = at(name));
            let names: Vec<_> = event.fields.iter().map(|field| &field.ident).collect();
            let types = event.fields.iter().map(|field| &field.ty);
            let doc = format!("Sends `{name}`, which a guard may still refuse.");
            let mut module = module.clone();
            module.set_span(at(name));
            quote_spanned! {at(name)=>
                #[doc = #doc]
                pub fn #method(mut self #(, #names: #types)*) -> ::core::result::Result<(), #core::machine::TransitionError<#events>>
                where
                    InState: #module::rules::Accepts<#module::events::#name>,
                {
                    self.0.send(#variant { #(#names),* })
                }
            }
        });
        senders.collect()
    }

    pub(super) fn handle_impls(&self) -> TokenStream {
        let model = self.model;
        if !model.options.handles {
            return TokenStream::new();
        }
        let (machine, visibility) = (&model.context.ident, &model.context.vis);
        let (handle, module) = self.handle_names();
        let states =
            self.holdable().map(|state| {
                let name = &model.states[state].name;
                let readers = self.layout.visible(state, |_| true).0.into_iter().map(
                    |(member, field)| {
                        let pattern = self
                            .layout
                            .shape(member.state(), |it| Self::bind(it).filter(|_| it == member));
                        let (ty, variable) = (self.layout.type_of(member), member.variable());
                        let doc = format!("`{field}` of `{}`.", model.states[member.state()].name);
                        quote! {
                            #[doc = #doc]
                            #visibility fn #field(&self) -> &#ty {
                                match self.0.state() { #pattern => #variable, _ => __m::impossible_state() }
                            }
                        }
                    },
                );
                quote! {
                    impl __m::Handle<#machine> for #module::#name {
                        type At<'a> = #handle<'a, Self>;
                        const STATE: usize = #state;

                        fn hold(machine: __m::Held<'_, #machine>) -> Self::At<'_> {
                            #handle(machine, ::core::marker::PhantomData)
                        }
                    }

                    impl #handle<'_, #module::#name> { #(#readers)* }
                }
            });
        quote! {
            impl<__S> ::core::ops::Deref for #handle<'_, __S> {
                type Target = __m::Machine<#machine>;

                fn deref(&self) -> &Self::Target {
                    &self.0
                }
            }

            #(#states)*
        }
    }
}

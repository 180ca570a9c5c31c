//! Saves and loads states, history, calls and results, by name.

use agent_chart::{Kind, ROOT, StateId};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use super::actors::{arguments, variant};
use super::layout::Member;
use super::{Generator, number};

/// Saving and loading go through this one call, so a type that cannot do either is one error.
pub(super) fn codec(ty: &Type) -> TokenStream {
    let codec = quote_spanned!(ty.span()=> codec::<#ty>);
    quote!(__m::#codec())
}

impl Generator<'_> {
    pub(super) fn persist_hooks(&self) -> TokenStream {
        if !self.model.options.serde {
            return TokenStream::new();
        }
        let (layout, root) = (&self.layout, self.layout.enum_name(ROOT));
        let saves = layout.remembered.iter().map(|&parent| {
            let ((slot, pattern), members) = (self.memory_slot(parent), layout.members_inside(parent));
            let save = self.save_members(parent, members.into_iter());
            quote!(if let __m::Some(#pattern) = &__memory.#slot { __to.history(#parent, |__to| { #save __m::Ok(()) })?; })
        });
        let loads = layout.remembered.iter().map(|&parent| {
            let members = layout.members_inside(parent).into_iter().map(|member| self.load_member(member));
            quote!(match &__from.history(#parent)? { __m::Some(__from) => __m::Some((#(#members,)*)), __m::None => __m::None })
        });
        let memory = match layout.remembered.is_empty() {
            true => quote!(()),
            false => quote!(__Memory(#(#loads),*)),
        };
        let (actors, collections) = (self.actor_codecs(), self.collection_table());
        let save_context = match self.context_has_collections() {
            true => quote!(save_context_tails),
            false => quote!(save_context),
        };
        quote! {
            #collections

            fn save(__context: &Self, __s: &Self::State, __memory: &Self::Memory, __to: &mut __m::Saver) -> __m::Saved<()> {
                __m::IfAble::<Self>::#save_context(__to, __context)?;
                #(#saves)*
                __s.__save(__to)
            }

            fn load(__from: &__m::Loader<'_>) -> __m::Saved<(Self, Self::State, Self::Memory)> {
                let __loaded = __m::IfAble::<Self>::load_context(__from)?;
                let __context = &__loaded;
                let (__s, __memory) = (#root::__load(__from, __context)?, #memory);
                __m::Ok((__loaded, __s, __memory))
            }

            #actors
        }
    }

    pub(super) fn persist_impls(&self) -> TokenStream {
        if !self.model.options.serde {
            return TokenStream::new();
        }
        let (chart, layout, machine) = (&self.model.chart, &self.layout, &self.model.context.ident);
        let impls = layout.compounds().map(|compound| {
            let has_more = |&state: &StateId| {
                !layout.members(state).is_empty() || chart.states[state].kind == Kind::Parallel
            };
            let saves = chart.substates(compound).filter(has_more).map(|state| {
                let pattern = layout.fields(state, None, Self::bind);
                let save = self.save_members(
                    state,
                    layout.members(state).iter().map(|&(_, member)| member),
                );
                quote!(#pattern => { #save })
            });
            let loads = chart.substates(compound).map(|state| {
                let (id, value) = (
                    number(state),
                    layout.fields(state, None, |member| Some(self.load_member(member))),
                );
                quote!(#id => #value,)
            });
            let name = layout.enum_name(compound);
            quote! {
                impl #name {
                    fn __save(&self, __to: &mut __m::Saver) -> __m::Saved<()> {
                        __to.mark(#compound, self.__tip());
                        match self { #(#saves)* _ => {} }
                        __m::Ok(())
                    }

                    fn __load(__from: &__m::Loader<'_>, __context: &#machine) -> __m::Saved<Self> {
                        __m::Ok(match __from.child(#compound)? { #(#loads)* _ => __m::impossible_state() })
                    }
                }
            }
        });
        quote!(impl __m::Persist for #machine {} #(#impls)*)
    }

    /// Saves members that are bound to their variables, and the regions of `state`.
    fn save_members(&self, state: StateId, members: impl Iterator<Item = Member>) -> TokenStream {
        let is_parallel = self.model.chart.states[state].kind == Kind::Parallel;
        let regions = is_parallel.then(|| quote!(__to.mark_regions(#state);));
        let members = members.map(|member| {
            let variable = member.variable();
            match member {
                Member::Child(_) => quote!(#variable.__save(__to)?;),
                Member::Data(state, index) if self.layout.field(state, index).is_skipped => {
                    quote!(let _ = #variable;)
                }
                Member::Data(state, index) => {
                    let ty = &self.layout.field(state, index).ty;
                    let name = &self.model.chart.states[state].fields[index].name;
                    if self.is_collection(state, index) {
                        return quote!(__m::IfAble::<#ty>::save_tail(__to, #state, #name, #variable)?;);
                    }
                    let codec = codec(ty);
                    quote!(__to.put(#state, #name, #codec, #variable)?;)
                }
            }
        });
        quote!(#regions #(#members)*)
    }

    fn load_member(&self, member: Member) -> TokenStream {
        let Member::Data(state, index) = member else {
            let name = self.layout.type_of(member);
            return quote!(#name::__load(__from, __context)?);
        };
        let (field, name) = (
            self.layout.field(state, index),
            &self.model.chart.states[state].fields[index].name,
        );
        let codec = codec(&field.ty);
        let saved = quote!(__from.get(#state, #name, #codec)?);
        let default = field.default.as_ref().filter(|default| !default.uses_time);
        let default = default.map(|default| {
            let (ctx, ty, value) = (&self.model.ctx, &field.ty, &default.tokens);
            let allows = &self.model.states[state].allows;
            quote!({ let #ctx = __context; #(#allows)* let __value: #ty = #value; __value })
        });
        match default {
            Some(default) if field.is_skipped => default,
            None if field.is_skipped => {
                let ty = &field.ty;
                quote_spanned!(ty.span()=> <#ty as ::core::default::Default>::default())
            }
            // A field with a default can be added to a state that stored runs are in.
            Some(default) => quote!(if __from.has(#state, #name) { #saved } else #default),
            None => saved,
        }
    }

    fn actor_codecs(&self) -> TokenStream {
        let (codes, described) = (&self.model.actors, &self.model.chart.actors);
        if codes.is_empty() {
            return TokenStream::new();
        }
        let [mut save_call, mut load_call, mut save_reply, mut load_reply]: [TokenStream; 4] =
            Default::default();
        for (id, (code, actor)) in codes.iter().zip(described).enumerate() {
            let (variant, variables) = (variant(id), arguments(code));
            let names: Vec<&String> = actor.fields.iter().map(|field| &field.name).collect();
            let codecs: Vec<TokenStream> =
                code.parameters.iter().map(|(_, ty)| codec(ty)).collect();
            let (result, what) = (
                codec(&code.output),
                format!("the result of `{}`", actor.name),
            );
            save_call.extend(quote! {
                __Call::#variant(#(#variables),*) => __m::object([#((#names, #codecs.save(#names, #variables)?)),*]),
            });
            load_call
                .extend(quote!(#id => __Call::#variant(#(#codecs.load_field(__json, #names)?),*),));
            save_reply
                .extend(quote!(__Reply::#variant(__result) => #result.save(#what, __result),));
            load_reply.extend(quote!(#id => __Reply::#variant(#result.load(#what, __json)?),));
        }
        quote! {
            fn save_call(__call: &__Call) -> __m::Saved<__m::Value> {
                __m::Ok(match __call { #save_call })
            }

            fn load_call(__actor: usize, __json: &__m::Value) -> __m::Saved<__Call> {
                __m::Ok(match __actor { #load_call _ => __m::impossible_state() })
            }

            fn save_reply(__reply: &__Reply) -> __m::Saved<__m::Value> {
                match __reply { #save_reply _ => __m::impossible_state() }
            }

            fn load_reply(__actor: usize, __json: &__m::Value) -> __m::Saved<__Reply> {
                __m::Ok(match __actor { #load_reply _ => __m::impossible_state() })
            }
        }
    }
}

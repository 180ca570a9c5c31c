//! The state enums and the tag enum.

use std::collections::{BTreeMap, BTreeSet};

use agent_chart::{EventId, Kind, ROOT, StateId, Trigger};
use heck::ToUpperCamelCase;
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::Path;

use super::layout::Member;
use super::{Generator, number};
use crate::resolve::attributes::{derives, ends_in};

/// The context's derives that the state enums take too.
const INHERITED: [&str; 5] = ["Clone", "Debug", "PartialEq", "Eq", "Hash"];

impl Generator<'_> {
    fn state_derives(&self) -> Vec<Path> {
        let inherited = || {
            let all = derives(&self.model.context.attrs);
            all.filter(|path| INHERITED.iter().any(|name| ends_in(path, name)))
                .collect()
        };
        self.model
            .options
            .state_derives
            .clone()
            .unwrap_or_else(inherited)
    }

    pub(super) fn state_enums(&self) -> TokenStream {
        let (model, layout) = (self.model, &self.layout);
        let (visibility, derives) = (&model.context.vis, self.state_derives());
        let enums = layout.compounds().map(|compound| {
            let doc = match compound {
                ROOT => format!("The states of [`{}`].", model.chart.name),
                _ => format!("The states inside `{}` of [`{}`].", model.chart.states[compound].name, model.chart.name),
            };
            let variants = model.chart.substates(compound).map(|state| self.variant(state));
            let name = layout.enum_name(compound);
            quote! {
                #[doc = #doc]
                #[derive(#(#derives),*)]
                #[allow(dead_code, missing_docs, non_camel_case_types, clippy::enum_variant_names, clippy::large_enum_variant)]
                #visibility enum #name { #(#variants),* }
            }
        });
        enums.collect()
    }

    fn variant(&self, state: StateId) -> TokenStream {
        let (code, members) = (&self.model.states[state], self.layout.members(state));
        let (attrs, name) = (&code.attrs, &code.name);
        let fields = members.iter().map(|&(ref name, member)| {
            let attrs: &[_] = match member {
                Member::Data(state, index) => &self.layout.field(state, index).attrs,
                Member::Child(region) if region != state => &self.model.states[region].attrs,
                Member::Child(_) => &[],
            };
            let ty = self.layout.type_of(member);
            quote!(#(#attrs)* #name: #ty)
        });
        match members.is_empty() {
            true => quote!(#(#attrs)* #name),
            false => quote!(#(#attrs)* #name { #(#fields),* }),
        }
    }

    pub(super) fn state_impls(&self) -> TokenStream {
        let (model, layout) = (self.model, &self.layout);
        let (machine, visibility) = (&model.context.ident, &model.context.vis);
        let has_debug = self
            .state_derives()
            .iter()
            .any(|path| ends_in(path, "Debug"));
        let impls = layout.compounds().map(|compound| {
            let tips = model.chart.substates(compound).map(|state| {
                let inner = |member| Self::bind(member).filter(|_| member == Member::Child(state));
                let (pattern, id) = (layout.fields(state, None, inner), number(state));
                match inner(Member::Child(state))
                    .filter(|_| model.chart.states[state].kind == Kind::Compound)
                {
                    Some(child) => quote!(#pattern => #child.__tip(),),
                    None => quote!(#pattern => #id,),
                }
            });
            let name = layout.enum_name(compound);
            let debug = (!has_debug).then(|| {
                quote! {
                    impl ::core::fmt::Debug for #name {
                        fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                            __m::name::<#machine>(self.__tip(), f)
                        }
                    }
                }
            });
            quote! {
                impl #name {
                    #[inline(always)]
                    const fn __tip(&self) -> usize {
                        match self { #(#tips)* }
                    }

                    /// The `"type"` of each event that this state or a parent has an arm for,
                    /// before guards. The regions of a parallel state each have their own list.
                    #visibility const fn accepts(&self) -> &'static [&'static str] {
                        __ACCEPTS[__LIST_OF_STATE[self.__tip()]]
                    }
                }
                #debug
            }
        });
        let accepts = self.accepted_lists();
        let root = layout.enum_name(ROOT);
        quote! {
            #(#impls)*

            #accepts

            impl ::core::fmt::Display for #root {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    __m::show::<#machine>(self, f)
                }
            }
        }
    }

    /// Each distinct list of events that states take, and which of them each state has.
    fn accepted_lists(&self) -> TokenStream {
        let chart = &self.model.chart;
        let (mut positions, mut lists) = (BTreeMap::new(), Vec::new());
        let of_states = (0..chart.states.len()).map(|state| {
            let known = positions.entry(Vec::from_iter(self.taken_in(state)));
            number(*known.or_insert_with_key(|events| {
                let types = events.iter().map(|&event| &chart.events[event].type_name);
                lists.push(quote!(&[#(#types),*]));
                lists.len() - 1
            }))
        });
        let of_states: Vec<_> = of_states.collect();
        quote! {
            const __ACCEPTS: &[&[&str]] = &[#(#lists),*];
            const __LIST_OF_STATE: &[usize] = &[#(#of_states),*];
        }
    }

    /// The events that `state` or a parent has an arm for.
    pub(super) fn taken_in(&self, state: StateId) -> BTreeSet<EventId> {
        let chart = &self.model.chart;
        let arms = chart
            .lineage(state)
            .flat_map(|at| &chart.arms[chart.arms_of(at)]);
        let events = arms.filter_map(|arm| match arm.trigger {
            Trigger::Event(event) => Some(event),
            _ => None,
        });
        events.collect()
    }

    pub(super) fn tip_hook(&self) -> TokenStream {
        let layout = &self.layout;
        let regions = layout
            .compounds()
            .filter(|&state| layout.holder(state) != state);
        let regions = regions.map(|region| {
            let child = Member::Child(region);
            let pattern = layout.shape(region, |member| {
                Self::bind(member).filter(|_| member == child)
            });
            let (id, child) = (number(region), child.variable());
            quote!((#id, #pattern) => #child.__tip(),)
        });
        quote! {
            #[inline(always)]
            fn tip(__s: &Self::State, __top: usize) -> usize {
                match (__top, __s) { #(#regions)* _ => __s.__tip() }
            }
        }
    }

    /// Each tag's variant, with the states that have it.
    fn tags(&self) -> Vec<(Ident, Vec<StateId>)> {
        let mut tags = Vec::<(Ident, Vec<StateId>)>::new();
        for (state, code) in self.model.states.iter().enumerate() {
            for tag in &code.tags {
                let word = syn::ext::IdentExt::unraw(tag)
                    .to_string()
                    .to_upper_camel_case();
                let mut name = syn::parse_str(&word).unwrap_or_else(|_| format_ident!("Tag{word}"));
                name.set_span(tag.span());
                match tags.iter_mut().find(|(other, _)| *other == name) {
                    Some((_, states)) => states.push(state),
                    None => tags.push((name, vec![state])),
                }
            }
        }
        tags
    }

    pub(super) fn tag_enum(&self) -> TokenStream {
        let (context, tags) = (&self.model.context, self.tags());
        if tags.is_empty() {
            return TokenStream::new();
        }
        let (name, visibility) = (format_ident!("{}Tag", context.ident), &context.vis);
        let doc = format!("The tags of [`{}`], for `has_tag`.", context.ident);
        let variants = tags.iter().map(|(tag, states)| {
            let names: Vec<&str> = states
                .iter()
                .map(|&it| self.model.chart.states[it].name.as_str())
                .collect();
            let doc = format!("On `{}`.", names.join("`, `"));
            quote!(#[doc = #doc] #tag)
        });
        quote! {
            #[doc = #doc]
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            #[allow(dead_code, clippy::enum_variant_names)]
            #visibility enum #name { #(#variants),* }
        }
    }

    pub(super) fn tag_hook(&self) -> TokenStream {
        let (name, tags) = (
            format_ident!("{}Tag", self.model.context.ident),
            self.tags(),
        );
        if tags.is_empty() {
            return quote!(
                type Tag = __m::Never;
            );
        }
        let arms = tags
            .iter()
            .map(|(tag, states)| quote!(#name::#tag => [#(#states),*].contains(&__at),));
        quote! {
            type Tag = #name;

            fn tagged(__tag: #name, __at: usize) -> bool {
                match __tag { #(#arms)* }
            }
        }
    }
}

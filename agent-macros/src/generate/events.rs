//! The event enum, with its JSON and its tools.
//!
//! Only events with fields go through serde's and schemars' derives, each as a struct of its own.
//! The rest are rows in a table, which costs far less to compile.

use agent_chart::EventId;
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Attribute;
use syn::spanned::Spanned;

use super::bounds::Need;
use super::{Generator, number};
use crate::resolve::attributes::{derives, ends_in};

impl Generator<'_> {
    fn user_derives(&self, name: &str) -> bool {
        derives(&self.model.event_enum.attrs).any(|path| ends_in(&path, name))
    }

    fn has_payloads(&self) -> bool {
        self.model
            .events
            .iter()
            .any(|event| !event.fields.is_empty())
    }

    fn has_broken_event(&self) -> bool {
        self.model.events.iter().any(|event| event.broken)
    }

    /// Whether the event is parsed from JSON and has fields to parse.
    fn has_payload_struct(&self, event: EventId) -> bool {
        !self.model.events[event].fields.is_empty() && self.has_json(event)
    }

    fn has_json(&self, event: EventId) -> bool {
        self.model.options.serde || !self.model.chart.events[event].host
    }

    pub(super) fn event_enum(&self, serde: bool) -> TokenStream {
        let sound = !self.has_broken_event();
        let serialize = serde && sound && self.has_payloads() && !self.user_derives("Serialize");
        let (derive, helper) = self.serde_derive(if serialize { &["Serialize"] } else { &[] });
        // An attribute for a derive that is not there would be an error.
        let keeps_schemars = self.user_derives("JsonSchema");
        let keeps_serde = serialize
            || keeps_schemars
            || self.user_derives("Serialize")
            || self.user_derives("Deserialize");
        let strip = |attrs: &mut Vec<Attribute>| {
            attrs.retain(
                |attr| match attr.path().get_ident().map(Ident::to_string).as_deref() {
                    Some("serde") => keeps_serde,
                    Some("schemars" | "validate" | "garde") => keeps_schemars,
                    _ => true,
                },
            );
        };
        let mut item = self.model.event_enum.clone();
        let mut attrs = std::mem::take(&mut item.attrs);
        strip(&mut attrs);
        if !sound {
            attrs.retain(|attr| !attr.path().is_ident("serde"));
        }
        for variant in &mut item.variants {
            strip(&mut variant.attrs);
            variant
                .fields
                .iter_mut()
                .for_each(|field| strip(&mut field.attrs));
        }
        let fields = self.model.events.iter().flat_map(|event| &event.fields);
        // The user's own derives would read the bound too.
        let is_ours = serialize && !keeps_schemars && !self.user_derives("Deserialize");
        let doubtful = self.doubtful(fields.filter(|_| is_ours));
        let (bound, aliases) = self.bound(&item.ident, Need::Save, &doubtful);
        quote!(#aliases #derive #(#attrs)* #helper #bound #item)
    }

    pub(super) fn event_impls(&self, chart: &Literal) -> TokenStream {
        let model = self.model;
        let (machine, name) = (&model.context.ident, &model.event_enum.ident);
        let all = || 0..model.events.len();
        let types = model.chart.events.iter().map(|event| &event.type_name);
        let aliases = all().flat_map(|id| {
            model.events[id]
                .aliases
                .iter()
                .map(move |alias| quote!((#alias, #id)))
        });
        let indexes = all().map(|event| {
            let (variant, id) = (self.event_variant(event), number(event));
            quote!(#variant { .. } => #id,)
        });
        let builders = all().filter(|&event| self.has_json(event) && !model.events[event].broken);
        let builders = builders.map(|event| self.builder(event));
        let tools = all()
            .filter(|&event| self.has_payload_struct(event) && !model.chart.events[event].host);
        let tools = tools.map(|event| {
            let payload = payload_name(event);
            quote!((#event, __m::IfAble::<#payload>::tool))
        });
        let payloads = all().filter(|&event| self.has_payload_struct(event));
        let payloads = payloads.map(|event| self.payload_struct(event));
        let to_json = match model.options.serde && !self.has_broken_event() {
            true if self.has_payloads() => quote!(__m::IfAble::<Self>::save_event(self)),
            true => quote!(__m::Ok(__m::bare_json(self))),
            false => quote!(__m::Err(__m::SnapshotError::opted_out::<#machine>())),
        };
        let serde = model.options.serde.then(|| self.event_serde());
        let seen = self.seen_hooks();
        quote! {
            #[automatically_derived]
            impl __m::Event for #name {
                const TYPES: &'static [&'static str] = &[#(#types),*];
                const ALIASES: &'static [(&'static str, usize)] = &[#(#aliases),*];

                fn chart() -> &'static __m::Chart {
                    static CHART: __m::ChartCell = __m::ChartCell::new();
                    __m::chart(&CHART, #chart)
                }

                #[inline(always)]
                fn index(&self) -> usize {
                    match *self { #(#indexes)* }
                }

                fn build(__index: usize, __json: &__m::Value) -> __m::Parsed<Self> {
                    __m::Ok(match __index {
                        #(#builders)*
                        _ => return __m::Err(__m::EventError::OptedOut(<Self as __m::Event>::TYPES[__index])),
                    })
                }

                fn tool_table() -> __m::Tools {
                    static TOOLS: __m::ToolCell = __m::ToolCell::new();
                    __m::tools::<Self>(&TOOLS, &[#(#tools),*])
                }

                fn to_json(&self) -> __m::Saved<__m::Value> {
                    #to_json
                }

                #seen
            }
            #(#payloads)*
            #serde
        }
    }

    fn seen_hooks(&self) -> Option<TokenStream> {
        let arms = |getter: TokenStream| {
            let events = self.model.events.iter().enumerate();
            TokenStream::from_iter(events.filter_map(|(id, event)| {
                let syn::Field { ident, ty, .. } = &event.fields[event.seen?];
                let (variant, access) = (self.event_variant(id), quote_spanned!(ty.span()=> seen::<#ty>));
                Some(quote!(#variant { #ident: __seen, .. } => __m::Some((__m::#access().#getter)(__seen)),))
            }))
        };
        let (shared, unique) = (arms(quote!(get)), arms(quote!(get_mut)));
        (!shared.is_empty()).then(|| {
            quote! {
                fn seen(&self) -> ::core::option::Option<&__m::Seen> {
                    match self { #shared _ => __m::None }
                }

                fn seen_mut(&mut self) -> ::core::option::Option<&mut __m::Seen> {
                    match self { #unique _ => __m::None }
                }
            }
        })
    }

    pub(super) fn event_variant(&self, event: EventId) -> TokenStream {
        let (mut owner, mut name) = (
            self.model.event_enum.ident.clone(),
            self.model.events[event].name.clone(),
        );
        owner.set_span(Span::call_site());
        name.set_span(Span::call_site());
        quote!(#owner::#name)
    }

    fn builder(&self, event: EventId) -> TokenStream {
        let (variant, id) = (self.event_variant(event), number(event));
        if !self.has_payload_struct(event) {
            return quote!(#id => #variant {},);
        }
        let payload = payload_name(event);
        let fields = self.model.events[event].fields.iter().map(|field| {
            let name = &field.ident;
            quote!(#name: __fields.#name)
        });
        quote!(#id => {
            let __fields = __m::IfAble::<#payload>::payload::<Self>(#id, __json)?;
            #variant { #(#fields),* }
        })
    }

    fn payload_struct(&self, event: EventId) -> TokenStream {
        let (code, core) = (&self.model.events[event], &self.core);
        let (name, options) = (payload_name(event), &code.serde);
        let (derive, helper) = self.serde_derive(&["Deserialize"]);
        let is_tool = !self.model.chart.events[event].host;
        let path = format!("{}::schemars", self.private);
        let schema = is_tool.then(
            || quote!(#[derive(#core::__private::schemars::JsonSchema)] #[schemars(crate = #path)]),
        );
        let fields = code.fields.iter().map(|field| {
            let applies = |attr: &&Attribute| {
                let is = |name| attr.path().is_ident(name);
                is("doc")
                    || is("serde")
                    || (is_tool && (is("schemars") || is("validate") || is("garde")))
            };
            let (attrs, name, ty) = (field.attrs.iter().filter(applies), &field.ident, &field.ty);
            quote!(#(#attrs)* #name: #ty)
        });
        let doubtful = self.doubtful(&code.fields);
        let need = match (is_tool, self.model.options.serde) {
            (true, true) => Need::Both,
            (true, false) => Need::Describe,
            (false, _) => Need::Save,
        };
        let (bound, aliases) = self.bound(&name, need, &doubtful);
        let checks = Self::assertions(need, &doubtful);
        // schemars honours a bound only on a generic type.
        let generics = (!doubtful.is_empty()).then(|| quote!(<const __BOUNDED: bool = true>));
        quote! {
            #derive #schema #helper #bound #[serde(#(#options),*)] #[allow(non_snake_case)]
            struct #name #generics { #(#fields),* }
            #aliases #checks
        }
    }

    /// serde's traits, where no derive gives them.
    fn event_serde(&self) -> TokenStream {
        let (name, private) = (&self.model.event_enum.ident, &self.private);
        let is_derived = self.has_payloads() && !self.has_broken_event();
        let serialize = (!is_derived && !self.user_derives("Serialize")).then(|| quote! {
            impl #private::serde::Serialize for #name {
                fn serialize<__S: #private::serde::Serializer>(&self, to: __S) -> ::core::result::Result<__S::Ok, __S::Error> {
                    __m::serialize_bare(self, to)
                }
            }
        });
        let deserialize = (!self.user_derives("Deserialize")).then(|| quote! {
            impl<'de> #private::serde::Deserialize<'de> for #name {
                fn deserialize<__D: #private::serde::Deserializer<'de>>(from: __D) -> ::core::result::Result<Self, __D::Error> {
                    __m::deserialize_event(from)
                }
            }
        });
        quote!(#serialize #deserialize)
    }
}

fn payload_name(event: EventId) -> Ident {
    format_ident!("__Payload{event}")
}

//! The tools in the actors' trait: their arguments, their options, and calling them.
//!
//! Arguments, `#[state]` values and results travel as JSON, and get their types back where code needs them.

use agent_chart::{ToolId, Trigger};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

use super::persist::codec;
use super::{Generator, number};
use crate::resolve::model::{Code, ToolCode};
use crate::tool::{Parameter, doc_text, outcome};

fn arguments(tool: ToolId) -> Ident {
    format_ident!("__Arguments{tool}")
}

/// The variant of `__Reply` that holds the arguments of a call.
pub(super) fn call_variant(tool: ToolId) -> Ident {
    format_ident!("T{tool}")
}

/// The variant of `__Reply` that holds the arguments of a call and its result.
pub(super) fn result_variant(tool: ToolId) -> Ident {
    format_ident!("R{tool}")
}

/// Binds each `#[state]` parameter to its value in `__state`.
fn state_values(tool: &ToolCode) -> TokenStream {
    let each = tool.state().map(|(name, ty)| {
        let (codec, key) = (codec(ty), name.to_string());
        quote!(let #name = #codec.load_field(__state, #key)?;)
    });
    each.collect()
}

impl Generator<'_> {
    fn sound_tools(&self) -> impl Iterator<Item = (ToolId, &ToolCode)> {
        self.model
            .tools
            .iter()
            .enumerate()
            .filter(|it| !it.1.broken)
    }

    fn is_group(&self, tool: ToolId) -> bool {
        self.model.chart.tools[tool].group
    }

    /// Whether some arm matches on what the tool returns.
    fn is_matched(&self, tool: ToolId) -> bool {
        let arms = &self.model.chart.arms;
        arms.iter().any(|arm| match arm.trigger {
            Trigger::Returned(offer, _) => arms[offer].trigger.offered_tool() == Some(tool),
            _ => false,
        })
    }

    pub(super) fn tool_structs(&self) -> TokenStream {
        let private = &self.private;
        let each = self.sound_tools().map(|(id, tool)| {
            let name = arguments(id);
            match self.is_group(id) {
                true => quote!(type #name = __m::GroupCall;),
                false => tool
                    .options
                    .arguments(&name, &tool.parameters, &quote!(#private)),
            }
        });
        each.collect()
    }

    pub(super) fn tool_variants(&self) -> TokenStream {
        let each = self.sound_tools().map(|(id, tool)| {
            let (call, result, name) = (call_variant(id), result_variant(id), arguments(id));
            let output = &tool.output;
            let result = self
                .is_matched(id)
                .then(|| quote!(#result((#name, #output)),));
            quote!(#call(#name), #result)
        });
        let models =
            (self.has_models()).then(|| quote!(Said(::std::string::String), Failed(__m::Failure),));
        quote!(#(#each)* #models)
    }

    pub(super) fn tool_hooks(&self) -> TokenStream {
        if !self.has_models() {
            return TokenStream::new();
        }
        let [mut definitions, mut tools, mut calls, mut results]: [TokenStream; 4] =
            Default::default();
        for (tool, code) in self.sound_tools() {
            let (id, name, variant) = (number(tool), arguments(tool), call_variant(tool));
            calls.extend(quote!(#id => __Reply::#variant(__m::read_arguments::<Self, #name>(#id, __arguments)?),));
            if self.is_matched(tool) {
                let (variant, output) = (result_variant(tool), &code.output);
                let read = Ident::new("read_result", output.span());
                let reader = quote!((&&&__m::Output::<#output>::NEW).#read(__returned));
                results.extend(quote!(#id => __Reply::#variant((__m::read_arguments::<Self, #name>(#id, __arguments)?, #reader?)),));
            }
            if !self.is_group(tool) {
                let (shown, lines) = (
                    code.options.tool_name(&code.name),
                    code.attrs.iter().filter_map(doc_text),
                );
                definitions.extend(quote!((#id, __m::ToolDefinition::new::<#name>(#shown, __m::description(&[#(#lines),*]))),));
                let (state, settings) = (
                    state_values(code),
                    code.options.settings(&name, &code.parameters),
                );
                tools.extend(
                    quote!(#id => { #state __m::declared_tool::<Self, #name>(#id) #settings }),
                );
            }
        }
        let ctx = &self.model.ctx;
        let offers = (0..self.model.arms.len()).filter_map(|arm| {
            let (id, values) = (number(arm), self.offered_state(arm)?);
            Some(quote!(#id => #values,))
        });
        quote! {
            fn tool_definitions() -> __m::Tools {
                static TOOLS: __m::ToolCell = __m::ToolCell::new();
                TOOLS.get_or_init(|| ::std::vec![#definitions])
            }

            fn tool(__tool: usize, __state: &__m::Value) -> __m::Saved<__m::DeclaredTool> {
                __m::Ok(match __tool { #tools _ => __m::impossible_state() })
            }

            fn tool_state(#ctx: &Self, __s: &Self::State, __offer: usize) -> __m::Saved<__m::Value> {
                __m::Ok(match __offer { #(#offers)* _ => __m::Value::Null })
            }

            fn read_call(__tool: usize, __arguments: &__m::Value) -> __m::Fallible<__Reply> {
                __m::Ok(match __tool { #calls _ => __m::impossible_state() })
            }

            fn read_result(__tool: usize, __arguments: &__m::Value, __returned: &__m::Returned) -> __m::Fallible<__Reply> {
                use __m::{ReadAnyError as _, ReadOwnError as _, ReadValue as _};
                __m::Ok(match __tool { #results _ => __m::impossible_state() })
            }
        }
    }

    /// The `#[state]` values of the tool that `arm` offers, as an object.
    fn offered_state(&self, arm: usize) -> Option<TokenStream> {
        let (values, ctx) = (&self.model.arms[arm].state_values, &self.model.ctx);
        if values.is_empty() {
            return None;
        }
        let state = self.model.chart.arms[arm].state;
        let mut used = Code::default();
        let fields = values.iter().map(|value| {
            let (key, codec) = (value.name.to_string(), codec(&value.ty));
            let data = self.layout.visible(state, |name| *name == value.name);
            let mut name = data.0.first().map_or(&value.name, |it| it.1).clone();
            name.set_span(name.span().located_at(value.span));
            let owner = (!value.is_data).then(|| quote!(#ctx.));
            used.names.extend(
                value
                    .is_data
                    .then(|| key.trim_start_matches("r#").to_owned()),
            );
            let at = Span::call_site().located_at(value.span);
            let value = quote_spanned!(at=> __m::state_value(&#owner #name));
            quote!((#key, #codec.save(#key, #value)?))
        });
        let object = quote!(__m::object([#(#fields),*]));
        Some(self.with_data(
            state,
            [&used].into_iter(),
            object,
            quote!(__m::impossible_state()),
        ))
    }

    /// The methods of `Bind` that reach the tools, through the trait `actors`.
    pub(super) fn tool_bindings(&self, actors: &Ident) -> TokenStream {
        if !self.has_models() || self.model.tools.is_empty() {
            return TokenStream::new();
        }
        let (mut calls, mut groups) = (TokenStream::new(), TokenStream::new());
        for (tool, code) in self.sound_tools() {
            let (id, name, method) = (number(tool), arguments(tool), &code.name);
            if self.is_group(tool) {
                let settings = code.options.settings(&name, &[]);
                let called = quote!(<__A as #actors>::#method(__actors));
                let set = quote!(let __set: __m::ToolSet = #called;);
                groups.extend(quote!(#id => { #set (__set, |__tool| __tool #settings) }));
                continue;
            }
            let values = code.parameters.iter().map(|parameter| match parameter {
                Parameter::Argument(_, name, _) => quote!(__arguments.#name),
                Parameter::State(name, _) => quote!(#name),
                Parameter::Invocation { borrowed: true } => quote!(__invocation),
                Parameter::Invocation { borrowed: false } => quote!(__invocation.clone()),
            });
            let (state, core, span) = (state_values(code), &self.core, code.output.span());
            let called = quote!(<__A as #actors>::#method(__actors #(, #values)*).await);
            let outcome = outcome(&quote!(#core), called, span, self.is_matched(tool));
            let returned = Ident::new("returned", span);
            calls.extend(quote!(#id => {
                let __arguments = __m::read_arguments::<Self, #name>(#id, __arguments)?;
                #state
                __m::#returned(#outcome)
            }));
        }
        quote! {
            async fn call_tool(
                __actors: &__A,
                __tool: usize,
                (__arguments, __state): (&__m::Value, &__m::Value),
                __invocation: &__m::Invocation,
            ) -> __m::Fallible<__m::Returned> {
                match __tool { #calls _ => __m::impossible_state() }
            }

            fn tool_group(__actors: &__A, __tool: usize) -> (__m::ToolSet, fn(__m::DeclaredTool) -> __m::DeclaredTool) {
                match __tool { #groups _ => __m::impossible_state() }
            }
        }
    }
}

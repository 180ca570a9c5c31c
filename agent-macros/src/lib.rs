//! The macros of `agent-core`.

mod closed;
mod format;
mod generate;
mod parse;
mod report;
mod resolve;
#[cfg(test)]
mod robustness;
mod tool;

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;

use report::Report;

/// The body of `agent_core::machine!`, which puts the path of its crate before the user's tokens.
#[doc(hidden)]
#[proc_macro]
pub fn machine(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let mut trees = TokenStream::from(input).into_iter();
    let (Some(core), Some(TokenTree::Group(body))) = (trees.next(), trees.next()) else {
        return quote!(::core::compile_error!("use `agent_core::machine!`");).into();
    };
    expand(core, body.stream()).into()
}

fn expand(core: TokenTree, input: TokenStream) -> TokenStream {
    let mut report = Report::default();
    let mut output = TokenStream::new();
    if parse::check_size(input.clone(), &mut report) {
        if let Some(calls) = parse::conditions::split(&core, input.clone()) {
            return calls;
        }
        let mut source = parse::parse(input, &mut report);
        output = std::mem::take(&mut source.strays);
        if let Some(context) = source.context.take() {
            let model = resolve::resolve(context, source, &mut report);
            output.extend(generate::generate(&model, core, &mut report));
        }
    }
    output.extend(report.into_tokens());
    output
}

/// Turns a chart in JSON into its documentation. Only rustdoc expands it.
#[doc(hidden)]
#[proc_macro]
pub fn draw(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let page = syn::parse::<syn::LitStr>(input).and_then(|json| {
        let chart = serde_json::from_str(&json.value());
        let chart = chart.map_err(|error| syn::Error::new(json.span(), error))?;
        Ok(agent_chart::rustdoc(&chart))
    });
    match page {
        Ok(page) => quote!(#page).into(),
        Err(error) => error.into_compile_error().into(),
    }
}

/// Lets an enum or a struct leave a `#[quarantine]`, if all of its fields can.
///
/// If the dependency was renamed, add `#[closed(crate = name)]`.
#[proc_macro_derive(Closed, attributes(closed))]
pub fn closed(item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let expanded = syn::parse(item).and_then(closed::expand);
    expanded
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Turns a documented async fn into a function that makes a `Tool`.
///
/// The doc comment is the tool's description, and the parameters are its arguments, with their own doc comments and
/// `#[serde(..)]` attributes. It returns anything serialisable, or a `Result` whose error converts into a `Failure` or
/// a boxed error, as `anyhow`'s does.
/// The model does not see a parameter of type `&Invocation`, nor a `#[state]` one, which is given when the tool is
/// made and cloned for each call.
///
/// | option | meaning |
/// | --- | --- |
/// | `name = "..."` | the tool's name, if not the function's |
/// | `rename_all = "camelCase"` | how the arguments are spelt for the model, as in serde |
/// | `label = "Refund {cents}"` | a call in words for a person |
/// | `needs_approval`, `needs_approval_if = cents > 500` | the host must approve a call first |
/// | `read_only`, `idempotent`, `timeout = duration`, `cost = 0.01`, `parallel`, `polled` | as `Tool`'s methods of those names |
/// | `crate = name` | the name of the `agent-core` dependency, if it was renamed |
#[proc_macro_attribute]
pub fn tool(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    tool::expand(options.into(), item.into()).into()
}

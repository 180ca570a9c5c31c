//! The macros of `agent-core`.

mod tool;

/// Turns a documented async fn into a function that makes a `Tool`.
///
/// The doc comment is the tool's description, and the parameters are its arguments, with their own doc comments and
/// `#[serde(..)]` attributes. It returns anything serialisable, or a `Result` whose error converts into a `Failure`.
/// The model does not see a parameter of type `&Invocation`, nor a `#[state]` one, which is given when the tool is
/// made and cloned for each call.
///
/// | option | meaning |
/// | --- | --- |
/// | `name = "..."` | the tool's name, if not the function's |
/// | `rename_all = "camelCase"` | how the arguments are spelt for the model, as in serde |
/// | `label = "Refund {cents}"` | a call in words for a person |
/// | `needs_approval`, `needs_approval_if = cents > 500` | the host must approve a call first |
/// | `timeout = duration`, `cost = 0.01`, `parallel`, `polled` | as `Tool`'s methods of those names |
/// | `crate = name` | the name of the `agent-core` dependency, if it was renamed |
#[proc_macro_attribute]
pub fn tool(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    tool::expand(options.into(), item.into()).into()
}

//! The options of `#[tool(..)]`, on a free function or in a machine's trait.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, Ident, LitStr, Meta, Path, Signature, parse_quote};

use super::Parameter;
use crate::format::lift_fields;
use crate::report::closest;

const OPTIONS: [&str; 12] = [
    "name",
    "rename_all",
    "label",
    "needs_approval",
    "needs_approval_if",
    "read_only",
    "idempotent",
    "timeout",
    "cost",
    "parallel",
    "polled",
    "crate",
];

/// The most that servers allow in a tool's name.
const MAX_NAME_LENGTH: usize = 64;

pub(crate) struct Options {
    pub(crate) krate: Path,
    name: Option<LitStr>,
    rename_all: Option<LitStr>,
    label: Option<LitStr>,
    pub(crate) approval_if: Option<Expr>,
    /// Calls of `Tool`'s methods that do not look at the arguments.
    settings: TokenStream,
    seen: Vec<Ident>,
}

impl Options {
    pub(crate) fn parse(tokens: TokenStream, errors: &mut Vec<Error>) -> Self {
        let mut options = Self {
            krate: parse_quote!(::agent_core),
            name: None,
            rename_all: None,
            label: None,
            approval_if: None,
            settings: TokenStream::new(),
            seen: Vec::new(),
        };
        let parser = syn::meta::parser(|meta| options.add(&meta));
        errors.extend(parser.parse2(tokens).err());
        options
    }

    fn add(&mut self, meta: &ParseNestedMeta<'_>) -> syn::Result<()> {
        let option = meta.path.require_ident()?;
        if self.seen.contains(option) {
            return Err(meta.error(format!("`{option}` is given twice")));
        }
        let written = option.to_string();
        let is_approval = |option: &str| option.starts_with("needs_approval");
        if OPTIONS.contains(&&*written)
            && is_approval(&written)
            && self.seen.iter().any(|it| is_approval(&it.to_string()))
        {
            let message = "`needs_approval` is for every call and `needs_approval_if` for some\nhelp: keep one of the two";
            return Err(meta.error(message));
        }
        self.seen.push(option.clone());
        match written.as_str() {
            "crate" => self.krate = meta.value()?.parse()?,
            "name" => self.name = Some(meta.value()?.parse()?),
            "rename_all" => self.rename_all = Some(meta.value()?.parse()?),
            "label" => self.label = Some(meta.value()?.parse()?),
            "needs_approval_if" => self.approval_if = Some(meta.value()?.parse()?),
            "needs_approval" | "read_only" | "idempotent" | "parallel" | "polled" => {
                self.settings.extend(quote!(.#option()));
            }
            "timeout" | "cost" => {
                let value: Expr = meta.value()?.parse()?;
                self.settings.extend(quote!(.#option(#value)));
            }
            _ => {
                let help = match closest(&written, &OPTIONS) {
                    _ if matches!(&*written, "untrusted" | "trusted" | "only_after") => {
                        format!("in a machine, `#[{written}]` is an attribute of its own")
                    }
                    Some(guess) => format!("did you mean `{}`?", OPTIONS[guess]),
                    None => format!("it has `{}`", OPTIONS.join("`, `")),
                };
                return Err(meta.error(format!("`#[tool]` has no option `{option}`\nhelp: {help}")));
            }
        }
        Ok(())
    }

    /// The token of this option, if it was given.
    pub(crate) fn given(&self, option: &str) -> Option<&Ident> {
        self.seen.iter().find(|it| *it == option)
    }

    /// The name that the model sees.
    pub(crate) fn tool_name(&self, function: &Ident) -> LitStr {
        let own = || LitStr::new(&function.unraw().to_string(), function.span());
        self.name.clone().unwrap_or_else(own)
    }

    pub(crate) fn check(
        &self,
        attrs: &[Attribute],
        signature: &Signature,
        errors: &mut Vec<Error>,
    ) {
        if signature.asyncness.is_none() {
            let message = "a tool is async: write `async fn`";
            errors.push(Error::new(signature.fn_token.span, message));
        }
        if !signature.generics.params.is_empty() {
            let message = "a tool has one schema, so it cannot be generic: name the types";
            errors.push(Error::new_spanned(&signature.generics, message));
        }
        if !attrs.iter().any(|attribute| doc_text(attribute).is_some()) {
            let message = "a tool needs a doc comment, which tells the model what it does: add `/// ...` above it";
            errors.push(Error::new(signature.ident.span(), message));
        }
        let name = self.tool_name(&signature.ident);
        let text = name.value();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        if !(1..=MAX_NAME_LENGTH).contains(&text.len()) || !text.bytes().all(allowed) {
            let message = format!(
                "servers take a tool name of 1 to {MAX_NAME_LENGTH} ASCII letters, digits, `_` or `-`: give one with `#[tool(name = \"...\")]`"
            );
            errors.push(Error::new(name.span(), message));
        }
    }

    /// The struct `name` of the model's arguments. `private` is the path of `agent-core`'s re-exports.
    pub(crate) fn arguments(
        &self,
        name: &Ident,
        parameters: &[Parameter],
        private: &TokenStream,
    ) -> TokenStream {
        let fields = parameters.iter().filter_map(|parameter| match parameter {
            Parameter::Argument(attributes, name, ty) => Some(quote!(#(#attributes)* #name: #ty)),
            _ => None,
        });
        let rename_all = self.rename_all.iter();
        let [serde, schemars] = ["serde", "schemars"].map(|name| format!("{private}::{name}"));
        quote! {
            #[derive(#private::serde::Deserialize, #private::schemars::JsonSchema)]
            #[serde(crate = #serde, expecting = "an object of arguments")]
            #[schemars(crate = #schemars)]
            #(#[serde(rename_all = #rename_all)])*
            pub struct #name { #(#fields),* }
        }
    }

    /// The calls of `Tool`'s methods that apply the options. Each `#[state]` parameter must be in scope.
    pub(crate) fn settings(&self, arguments: &Ident, parameters: &[Parameter]) -> TokenStream {
        let names = Vec::from_iter(parameters.iter().filter_map(|parameter| match parameter {
            Parameter::Argument(_, name, _) => Some(name),
            _ => None,
        }));
        let on_arguments = |method: &str, value: TokenStream| {
            let method = Ident::new(method, Span::call_site());
            let clones = clones(parameters, |name| mentions(value.clone(), name));
            quote!(.#method({
                #clones
                move |#[allow(unused_variables)] #arguments { #(#names),* }: #arguments| { #clones #value }
            }))
        };
        let label = self.label.as_ref().map(|label| {
            let format = lift_fields(label);
            on_arguments("label", quote!(::std::format!(#format)))
        });
        let approval = (self.approval_if.as_ref())
            .map(|needed| on_arguments("needs_approval_if", needed.to_token_stream()));
        let settings = &self.settings;
        quote!(#label #approval #settings)
    }
}

/// Shadows each `#[state]` parameter that `is_used` with a clone of it.
pub(super) fn clones(parameters: &[Parameter], is_used: impl Fn(&Ident) -> bool) -> TokenStream {
    let each = parameters.iter().filter_map(|parameter| match parameter {
        Parameter::State(name, ty) if is_used(name) => Some(quote_spanned! {ty.span()=>
            #[allow(unused_variables)]
            let #name = <#ty as ::core::clone::Clone>::clone(&#name);
        }),
        _ => None,
    });
    each.collect()
}

/// Errs toward `true`, since a format string can capture a name.
fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|tree| match tree {
        TokenTree::Group(group) => mentions(group.stream(), name),
        TokenTree::Ident(word) => word == *name,
        other => other.to_string().contains(&name.unraw().to_string()),
    })
}

pub(crate) fn doc_text(attribute: &Attribute) -> Option<&Expr> {
    match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(&doc.value),
        _ => None,
    }
}

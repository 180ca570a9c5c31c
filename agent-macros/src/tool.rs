//! `#[tool]`: turns a documented async fn into a function that makes a `Tool`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Expr, FnArg, Ident, ItemFn, LitStr, Meta, Pat, PatType, Path, Type,
    parse_quote,
};

const OPTIONS: &str = "`name`, `rename_all`, `label`, `needs_approval`, `needs_approval_if`, `timeout`, `cost`, `parallel`, `polled` and `crate`";

/// The attributes that go on the function that makes the tool.
const OUTER_ATTRIBUTES: [&str; 7] = [
    "doc",
    "cfg",
    "allow",
    "expect",
    "warn",
    "deny",
    "deprecated",
];

/// The most that servers allow in a tool's name.
const MAX_NAME_LENGTH: usize = 64;

struct Options {
    krate: Path,
    name: Option<LitStr>,
    rename_all: Option<LitStr>,
    label: Option<LitStr>,
    approval_if: Option<Expr>,
    /// Calls of `Tool`'s methods that do not look at the arguments.
    settings: TokenStream,
    seen: Vec<Ident>,
}

/// A parameter, by where its value comes from.
enum Parameter {
    /// The model, with the docs and serde attributes that go on its field.
    Argument(Vec<Attribute>, Ident, Type),
    /// Whoever makes the tool.
    State(Ident, Type),
    Invocation {
        borrowed: bool,
    },
}

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut function: ItemFn = match syn::parse2(item.clone()) {
        Ok(function) => function,
        Err(error) => {
            let error =
                Error::new(error.span(), "`#[tool]` goes on an async fn").into_compile_error();
            return quote!(#error #item);
        }
    };
    let mut errors = Vec::new();
    let options = Options::parse(options, &mut errors);
    check_signature(&function, &options, &mut errors);
    let parameters: Vec<_> = function
        .sig
        .inputs
        .iter_mut()
        .filter_map(|input| {
            Parameter::take(input)
                .map_err(|error| errors.push(error))
                .ok()
        })
        .collect();

    // Other attributes, such as `#[instrument]`, are about the work and stay with it.
    let is_outer =
        |it: &mut Attribute| OUTER_ATTRIBUTES.iter().any(|name| it.path().is_ident(name));
    let outer: Vec<_> = function.attrs.extract_if(.., is_outer).collect();
    let body = match errors.is_empty() {
        true => body(&function, &outer, &options, &parameters),
        // The function is still there for its callers, so that one mistake gives one error.
        false => errors
            .into_iter()
            .map(Error::into_compile_error)
            .chain([quote!(::core::unreachable!())])
            .collect(),
    };
    let states = parameters.iter().filter_map(|parameter| match parameter {
        Parameter::State(name, ty) => Some(quote!(#[allow(unused_variables)] #name: #ty)),
        _ => None,
    });
    let (visibility, name, krate) = (&function.vis, &function.sig.ident, &options.krate);
    quote! {
        #(#outer)*
        #visibility fn #name(#(#states),*) -> #krate::Tool { #body }
    }
}

impl Options {
    fn parse(tokens: TokenStream, errors: &mut Vec<Error>) -> Self {
        let mut options = Self {
            krate: parse_quote!(::agent_core),
            name: None,
            rename_all: None,
            label: None,
            approval_if: None,
            settings: TokenStream::new(),
            seen: Vec::new(),
        };
        errors.extend(
            syn::meta::parser(|meta| options.add(&meta))
                .parse2(tokens)
                .err(),
        );
        options
    }

    fn add(&mut self, meta: &ParseNestedMeta<'_>) -> syn::Result<()> {
        let option = meta.path.require_ident()?;
        if self.seen.contains(option) {
            return Err(meta.error(format!("`{option}` is given twice")));
        }
        self.seen.push(option.clone());
        match option.to_string().as_str() {
            "crate" => self.krate = meta.value()?.parse()?,
            "name" => self.name = Some(meta.value()?.parse()?),
            "rename_all" => self.rename_all = Some(meta.value()?.parse()?),
            "label" => self.label = Some(meta.value()?.parse()?),
            "needs_approval_if" => self.approval_if = Some(meta.value()?.parse()?),
            "needs_approval" | "parallel" | "polled" => self.settings.extend(quote!(.#option())),
            "timeout" | "cost" => {
                let value: Expr = meta.value()?.parse()?;
                self.settings.extend(quote!(.#option(#value)));
            }
            _ => {
                return Err(meta.error(format!(
                    "`#[tool]` has no option `{option}`; it has {OPTIONS}"
                )));
            }
        }
        Ok(())
    }

    fn tool_name(&self, function: &Ident) -> LitStr {
        self.name
            .clone()
            .unwrap_or_else(|| LitStr::new(&function.unraw().to_string(), function.span()))
    }
}

fn check_signature(function: &ItemFn, options: &Options, errors: &mut Vec<Error>) {
    let signature = &function.sig;
    if signature.asyncness.is_none() {
        errors.push(Error::new(
            signature.fn_token.span,
            "a tool is async: write `async fn`",
        ));
    }
    if !signature.generics.params.is_empty() {
        let message = "a tool has one schema, so it cannot be generic: name the types";
        errors.push(Error::new_spanned(&signature.generics, message));
    }
    if !function
        .attrs
        .iter()
        .any(|attribute| doc_text(attribute).is_some())
    {
        let message = "a tool needs a doc comment, which tells the model what it does: add `/// ...` above it";
        errors.push(Error::new(signature.ident.span(), message));
    }
    let name = options.tool_name(&signature.ident);
    let text = name.value();
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    if !(1..=MAX_NAME_LENGTH).contains(&text.len()) || !text.bytes().all(allowed) {
        let message = format!(
            "servers take a tool name of 1 to {MAX_NAME_LENGTH} ASCII letters, digits, `_` or `-`: give one with `#[tool(name = \"...\")]`"
        );
        errors.push(Error::new(name.span(), message));
    }
}

fn doc_text(attribute: &Attribute) -> Option<&Expr> {
    match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(&doc.value),
        _ => None,
    }
}

impl Parameter {
    /// Reads a parameter, and takes off it the attributes that a function cannot have.
    fn take(input: &mut FnArg) -> syn::Result<Self> {
        let FnArg::Typed(PatType { attrs, pat, ty, .. }) = input else {
            let message = "a tool is a free function: take what it needs as a `#[state]` parameter instead of `self`";
            return Err(Error::new_spanned(input, message));
        };
        let is_state = attrs
            .extract_if(.., |it| it.path().is_ident("state"))
            .count()
            > 0;
        let is_for_field = |it: &mut Attribute| {
            ["doc", "serde", "schemars"]
                .iter()
                .any(|name| it.path().is_ident(name))
        };
        let field_attributes = attrs.extract_if(.., is_for_field).collect();
        let (borrowed, inner) = match &**ty {
            Type::Reference(reference) => (true, &*reference.elem),
            owned => (false, owned),
        };
        if matches!(inner, Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == "Invocation"))
        {
            return Ok(Self::Invocation { borrowed });
        }
        let Pat::Ident(binding) = &**pat else {
            return Err(Error::new_spanned(
                pat,
                "the model sees this parameter by name: write `name: Type`",
            ));
        };
        let name = binding.ident.clone();
        match inner {
            Type::ImplTrait(_) => Err(Error::new_spanned(
                ty,
                "a tool cannot be generic: name the type",
            )),
            _ if is_state => Ok(Self::State(name, (**ty).clone())),
            _ if borrowed => {
                let owned = match inner {
                    Type::Path(path) if path.path.is_ident("str") => "String".into(),
                    Type::Slice(slice) => format!("Vec<{}>", slice.elem.to_token_stream()),
                    other => other.to_token_stream().to_string(),
                };
                Err(Error::new_spanned(
                    ty,
                    format!("a tool owns its arguments: write `{owned}`"),
                ))
            }
            _ => Ok(Self::Argument(field_attributes, name, (**ty).clone())),
        }
    }
}

fn body(
    function: &ItemFn,
    outer: &[Attribute],
    options: &Options,
    parameters: &[Parameter],
) -> TokenStream {
    let krate = &options.krate;
    let [arguments, call, definition] =
        ["arguments", "call", "definition"].map(|name| Ident::new(name, Span::mixed_site()));
    let (mut fields, mut names, mut clones, mut values) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for parameter in parameters {
        match parameter {
            Parameter::Argument(attributes, name, ty) => {
                fields.push(quote!(#(#attributes)* #name: #ty));
                names.push(name);
                values.push(quote!(#arguments.#name));
            }
            Parameter::State(name, ty) => {
                clones.push(quote_spanned!(ty.span()=> let #name = <#ty as ::core::clone::Clone>::clone(&#name);));
                values.push(quote!(#name));
            }
            Parameter::Invocation { borrowed: true } => values.push(quote!(&#call)),
            Parameter::Invocation { borrowed: false } => values.push(quote!(#call.clone())),
        }
    }
    let on_arguments = |method: TokenStream, value: TokenStream| quote!(.#method(|#[allow(unused_variables)] __Arguments { #(#names),* }: __Arguments| #value));
    let label = options
        .label
        .as_ref()
        .map(|label| on_arguments(quote!(label), quote!(::std::format!(#label))));
    let approval = options
        .approval_if
        .as_ref()
        .map(|needed| on_arguments(quote!(needs_approval_if), quote!(#needed)));
    let rename_all = options
        .rename_all
        .as_ref()
        .map(|rule| quote!(#[serde(rename_all = #rule)]));
    let [serde, schemars] =
        ["serde", "schemars"].map(|name| format!("{}::__private::{name}", quote!(#krate)));
    let tool_name = options.tool_name(&function.sig.ident);
    let lines = outer.iter().filter_map(doc_text);
    let (signature, block, settings) = (&function.sig, &function.block, &options.settings);
    let attributes = &function.attrs;
    // Another name, so that the body's own uses of the function's name mean what they do outside it.
    let work = Ident::new("__work", signature.ident.span());
    let signature = syn::Signature {
        ident: work.clone(),
        ..signature.clone()
    };
    let span = match &signature.output {
        syn::ReturnType::Type(_, ty) => ty.span(),
        syn::ReturnType::Default => work.span(),
    };
    let returned = Ident::new("__returned", span);
    let outcome = quote_spanned!(span=> #returned.outcome());
    let from_definition = Ident::new("from_definition", span);
    quote! {
        #[derive(#krate::__private::serde::Deserialize, #krate::__private::schemars::JsonSchema)]
        #[serde(crate = #serde, expecting = "an object of arguments")]
        #[schemars(crate = #schemars)]
        #rename_all
        struct __Arguments { #(#fields),* }

        #[allow(clippy::unused_async, clippy::too_many_arguments)]
        #(#attributes)* #signature #block

        static __DEFINITION: ::std::sync::OnceLock<#krate::schema::ToolDefinition> = ::std::sync::OnceLock::new();
        let #definition = __DEFINITION.get_or_init(|| {
            #krate::schema::ToolDefinition::new::<__Arguments>(#tool_name, #krate::tool::description(&[#(#lines),*]))
        });
        #krate::Tool::#from_definition(
            #definition.clone(),
            move |#[allow(unused_variables)] #arguments: __Arguments, #[allow(unused_variables)] #call: #krate::Invocation| {
                #(#clones)*
                async move {
                    #[allow(unused_imports)]
                    use #krate::tool::Infallible as _;
                    let #returned = #krate::tool::Returned(#work(#(#values),*).await);
                    #outcome
                }
            },
        ) #label #approval #settings
    }
}

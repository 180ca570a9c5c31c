//! `#[tool]`: turns a documented async fn into a function that makes a `Tool`.

mod options;

use options::clones;
pub(crate) use options::{Options, doc_text};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Error, FnArg, Ident, ItemFn, Pat, PatType, Type};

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

/// A parameter, by where its value comes from.
pub(crate) enum Parameter {
    /// The model, with the docs and serde attributes that go on its field.
    Argument(Vec<Attribute>, Ident, Type),
    /// Whoever makes the tool, or in a machine the data in scope.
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
    options.check(&function.attrs, &function.sig, &mut errors);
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

impl Parameter {
    /// Reads a parameter, and takes off it the attributes that a function cannot have.
    pub(crate) fn take(input: &mut FnArg) -> syn::Result<Self> {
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
    let values = parameters.iter().map(|parameter| match parameter {
        Parameter::Argument(_, name, _) => quote!(#arguments.#name),
        Parameter::State(name, _) => quote!(#name),
        Parameter::Invocation { borrowed: true } => quote!(&#call),
        Parameter::Invocation { borrowed: false } => quote!(#call.clone()),
    });
    let clones = clones(parameters, |_| true);
    let name = Ident::new("__Arguments", Span::call_site());
    let declaration = options.arguments(&name, parameters, &quote!(#krate::__private));
    let settings = options.settings(&name, parameters);
    let tool_name = options.tool_name(&function.sig.ident);
    let lines = outer.iter().filter_map(doc_text);
    let (signature, block) = (&function.sig, &function.block);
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
    let outcome = outcome(
        &quote!(#krate),
        quote!(#work(#(#values),*).await),
        span,
        false,
    );
    let from_definition = Ident::new("from_definition", span);
    quote! {
        #declaration

        #[allow(clippy::unused_async, clippy::too_many_arguments)]
        #(#attributes)* #signature #block

        static __DEFINITION: ::std::sync::OnceLock<#krate::schema::ToolDefinition> = ::std::sync::OnceLock::new();
        let #definition = __DEFINITION.get_or_init(|| {
            #krate::schema::ToolDefinition::new::<__Arguments>(#tool_name, #krate::tool::description(&[#(#lines),*]))
        });
        #krate::Tool::#from_definition(
            #definition.clone(),
            {
                #clones
                move |#[allow(unused_variables)] #arguments: __Arguments, #[allow(unused_variables)] #call: #krate::Invocation| {
                    #clones
                    async move { #outcome.map_err(|raised| raised.0) }
                }
            },
        ) #settings
    }
}

/// Turns what `call` returns into a `Result` whose error is a `Failure`, beside the error's own JSON
/// if that `is_kept` and there is any. `span` is that of the return type.
pub(crate) fn outcome(
    krate: &TokenStream,
    call: TokenStream,
    span: Span,
    is_kept: bool,
) -> TokenStream {
    let (returned, error) = (Ident::new("__returned", span), Ident::new("__error", span));
    let failure = quote_spanned!(span=> #error.failure());
    let json = match is_kept {
        true => quote!(#error.json()),
        false => quote!(::core::option::Option::None::<#krate::__private::serde_json::Value>),
    };
    quote!(({
        #[allow(unused_imports)]
        use #krate::tool::{AnyError as _, Infallible as _, NoJson as _};
        let #returned = #krate::tool::Output(#call);
        #returned.split().map_err(|#error| {
            let #error = #krate::tool::Raised(#error);
            let __json = #json;
            (#failure, __json)
        })
    }))
}

//! `#[derive(Closed)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Path, parse_quote};

pub(crate) fn expand(mut item: DeriveInput) -> syn::Result<TokenStream> {
    let mut core: Path = parse_quote!(::agent_core);
    for attr in item.attrs.iter().filter(|it| it.path().is_ident("closed")) {
        attr.parse_nested_meta(|meta| match meta.path.is_ident("crate") {
            true => meta.value()?.parse().map(|path| core = path),
            false => Err(meta.error("expected `crate = name`")),
        })?;
    }
    let fields = match &item.data {
        Data::Enum(all) => Vec::from_iter(all.variants.iter().flat_map(|it| &it.fields)),
        Data::Struct(one) => Vec::from_iter(&one.fields),
        Data::Union(it) => {
            let message = "`Closed` is for an enum or a struct";
            return Err(Error::new(it.union_token.span, message));
        }
    };
    let checks = fields.iter().map(|field| {
        let ty = &field.ty;
        let closed = quote_spanned!(ty.span()=> closed::<#ty>);
        quote!(let _ = #core::machine::support::#closed;)
    });
    for parameter in item.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(#core::Closed));
    }
    let (name, (parameters, arguments, clause)) = (&item.ident, item.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #core::Closed for #name #arguments #clause {
            fn __use_the_derive() {
                #(#checks)*
            }
        }
    })
}

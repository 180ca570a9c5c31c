//! Format strings that can name fields.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Expr, LitStr};

/// The arguments of `format!` for `text`. That captures `{name}` but not `{ctx.limit}`, so each of
/// those becomes a named argument.
pub(crate) fn lift_fields(text: &LitStr) -> TokenStream {
    lift_fields_beside(text, &[])
}

/// As [`lift_fields`], with `positional` for the `{}` in `text`.
pub(crate) fn lift_fields_beside(text: &LitStr, positional: &[Expr]) -> TokenStream {
    let value = text.value();
    let (mut template, mut named) = (String::new(), Vec::new());
    let mut rest = value.as_str();
    while let Some((before, after)) = rest.split_once('{') {
        template.extend([before, "{"]);
        rest = after;
        if let Some(after) = rest.strip_prefix('{') {
            template.push('{');
            rest = after;
        } else if let Some(end) = rest.find([':', '}'])
            && rest[..end].contains('.')
            && let Ok(field) = LitStr::new(&rest[..end], text.span()).parse::<Expr>()
        {
            let name = format_ident!("__field{}", named.len(), span = text.span());
            template.push_str(&name.to_string());
            named.push(quote!(#name = #field));
            rest = &rest[end..];
        }
    }
    let text = match named.is_empty() {
        true => text.clone(),
        false => LitStr::new(&(template + rest), text.span()),
    };
    quote!(#text #(, #positional)* #(, #named)*)
}

//! Resolves guards and their reasons.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, BinOp, Expr, ExprLit, Lit, LitStr, Meta};

use super::code::Site;
use super::model::{Code, Reason};
use super::{Resolver, misuse};

impl Resolver<'_> {
    /// Splits a guard into what can be known without the payload, and the rest. The first part
    /// decides whether a model is offered the event at all. An actor's result is offered to nobody,
    /// so as in Rust no part of its guard runs unless the pattern matches.
    pub(super) fn guard(
        &mut self,
        tokens: TokenStream,
        payload: &[Ident],
        is_result: bool,
    ) -> (Option<Code>, Option<Code>) {
        let guard = match self.parse_expression(tokens) {
            Ok(guard) => guard,
            Err(trees) => {
                let code = self.unparsed(trees, Site::Guard);
                return match is_result || payload.iter().any(|name| code.mentions(name)) {
                    true => (None, Some(code)),
                    false => (Some(code), None),
                };
            }
        };
        if misuse::in_expression(&guard, Site::Guard, self.report) {
            return (Some(Code::stub()), None);
        }
        let (mut known, mut rest) = (None, None);
        for part in misuse::conjuncts(&guard) {
            let code = self.code(part.to_token_stream(), Site::Guard);
            let needs_payload = is_result || payload.iter().any(|name| code.mentions(name));
            // A later test may rely on an earlier one, so it moves ahead only if it cannot panic.
            let stays_behind = needs_payload || (rest.is_some() && !is_plain(part));
            let side: &mut Option<Code> = if stays_behind { &mut rest } else { &mut known };
            match side {
                Some(earlier) => {
                    earlier.tokens.extend([quote!(&&), code.tokens]);
                    earlier.names.extend(code.names);
                }
                None => *side = Some(code),
            }
        }
        (known, rest)
    }

    pub(super) fn reason(&mut self, attr: &Attribute) -> Option<Reason> {
        let Meta::NameValue(syn::MetaNameValue {
            value:
                Expr::Lit(ExprLit {
                    lit: Lit::Str(text),
                    ..
                }),
            ..
        }) = &attr.meta
        else {
            self.report
                .on(attr, "expected `#[reason = \"why the guard refuses\"]`");
            return None;
        };
        let format = text.value().contains(['{', '}']).then(|| {
            let (template, arguments) = lift_fields(text);
            self.code(
                quote!(::std::format!(#template #(, #arguments)*)),
                Site::Guard,
            )
        });
        Some(Reason {
            text: text.clone(),
            format,
        })
    }
}

/// `format!` captures `{name}` but not `{ctx.limit}`, so each of those becomes an argument.
fn lift_fields(text: &LitStr) -> (LitStr, Vec<Expr>) {
    let value = text.value();
    let (mut template, mut arguments) = (String::new(), Vec::new());
    let mut rest = value.as_str();
    while let Some((before, after)) = rest.split_once('{') {
        template.extend([before, "{"]);
        rest = after;
        if let Some(after) = rest.strip_prefix('{') {
            template.push('{');
            rest = after;
        } else if let Some(end) = rest.find([':', '}'])
            && rest[..end].contains('.')
            && let Ok(field) = LitStr::new(&rest[..end], text.span()).parse()
        {
            arguments.push(field);
            rest = &rest[end..];
        }
    }
    match arguments.is_empty() {
        true => (text.clone(), arguments),
        false => (LitStr::new(&(template + rest), text.span()), arguments),
    }
}

/// Whether an expression only reads and compares.
fn is_plain(expression: &Expr) -> bool {
    use BinOp::*;
    const READERS: [&str; 5] = ["is_empty", "len", "is_some", "is_none", "is_ok"];
    match expression {
        Expr::Path(_) | Expr::Lit(_) => true,
        Expr::Field(field) => is_plain(&field.base),
        Expr::Paren(inner) => is_plain(&inner.expr),
        Expr::Unary(inner) => matches!(inner.op, syn::UnOp::Not(_)) && is_plain(&inner.expr),
        Expr::MethodCall(call) => {
            READERS.iter().any(|name| call.method == name) && is_plain(&call.receiver)
        }
        Expr::Binary(both) => {
            matches!(
                both.op,
                And(_) | Or(_) | Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_)
            ) && is_plain(&both.left)
                && is_plain(&both.right)
        }
        _ => false,
    }
}

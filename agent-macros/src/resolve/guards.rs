//! Resolves guards and their reasons.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, BinOp, Expr, ExprLit, Lit, Meta};

use super::code::Site;
use super::model::{ArmCode, Code, Let, Reason};
use super::{Resolver, misuse, patterns};
use crate::format::lift_fields;

impl Resolver<'_> {
    /// Splits a guard into what can be known without the payload, and the rest. The first part
    /// decides whether a model is offered the event or the tool at all. A result is offered to
    /// nobody, so as in Rust no part of its guard runs unless the pattern matches.
    pub(super) fn guard(
        &mut self,
        tokens: TokenStream,
        payload: &[Ident],
        is_result: bool,
        arm: &mut ArmCode,
    ) {
        let needs_payload =
            |code: &Code| is_result || payload.iter().any(|name| code.mentions(name));
        let guard = match self.parse_expression(tokens) {
            Ok(guard) => guard,
            Err(trees) => {
                let code = self.unparsed(trees, Site::Guard);
                return match needs_payload(&code) {
                    true => arm.guard = Some(code),
                    false => arm.precondition = Some(code),
                };
            }
        };
        if misuse::in_expression(&guard, Site::Guard, self.report) {
            return arm.precondition = Some(Code::stub());
        }
        let parts = misuse::conjuncts(&guard);
        let first_let = parts.iter().position(|it| matches!(it, Expr::Let(_)));
        let (tests, chain) = parts.split_at(first_let.unwrap_or(parts.len()));
        let mut codes = Vec::new();
        for &test in tests {
            codes.push((
                self.code(test.to_token_stream(), Site::Guard),
                is_plain(test),
            ));
        }
        if !chain.is_empty() {
            codes.push((self.let_chain(chain, &mut arm.lets), false));
        }
        for (code, is_plain) in codes {
            // A later test may rely on an earlier one, so it moves ahead only if it cannot panic.
            let side = match needs_payload(&code) || (arm.guard.is_some() && !is_plain) {
                true => &mut arm.guard,
                false => &mut arm.precondition,
            };
            match side {
                Some(earlier) => {
                    earlier.tokens.extend([quote!(&&), code.tokens]);
                    earlier.names.extend(code.names);
                }
                None => *side = Some(code),
            }
        }
    }

    /// The parts of a guard from its first `let` on, as nested `if`s, which every edition has.
    fn let_chain(&mut self, parts: &[&Expr], lets: &mut Vec<Let>) -> Code {
        let mut chain = quote!(true);
        for part in parts.iter().rev() {
            chain = quote!(if #part { #chain } else { false });
        }
        for part in parts {
            if let Expr::Let(binding) = part {
                lets.push(Let {
                    keyword: binding.let_token,
                    pattern: binding.pat.to_token_stream(),
                    bindings: patterns::bindings(&binding.pat),
                    value: self.code(binding.expr.to_token_stream(), Site::Value),
                });
            }
        }
        self.code(quote!((#chain)), Site::Guard)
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
            let format = lift_fields(text);
            self.code(quote!(::std::format!(#format)), Site::Guard)
        });
        Some(Reason {
            text: text.clone(),
            format,
        })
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

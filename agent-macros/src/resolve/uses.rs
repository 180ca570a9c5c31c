//! Finds how a piece of code uses the context and states' data, from its syntax alone.
//!
//! Types are not known here, so any method may change its receiver, but for a few that by
//! convention never do.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Block, Expr, Token, UnOp};

use super::{attributes, misuse};
use crate::parse::is_punct;

const READERS: [&str; 12] = [
    "clone",
    "to_string",
    "to_owned",
    "len",
    "is_empty",
    "is_some",
    "is_none",
    "as_str",
    "as_ref",
    "as_deref",
    "iter",
    "contains",
];

/// Macros that only evaluate their arguments.
const PLAIN_MACROS: [&str; 14] = [
    "format",
    "print",
    "println",
    "eprint",
    "eprintln",
    "panic",
    "assert",
    "assert_eq",
    "vec",
    "trace",
    "debug",
    "info",
    "warn",
    "error",
];

#[derive(Clone, PartialEq)]
pub(super) enum Manner {
    Reads,
    /// It is assigned to, and not read.
    Replaces,
    /// It is borrowed mutably, or is on the left of `+=` or the like.
    Changes,
    /// This method is called on it.
    Calls(String),
    /// Anything may be done with it.
    Unknown,
}

/// One use of a variable, or of a field in it.
pub(super) struct Use {
    /// The variable, then the fields.
    pub(super) path: Vec<String>,
    pub(super) manner: Manner,
    pub(super) span: Span,
}

impl Use {
    pub(super) fn may_change(&self) -> bool {
        match &self.manner {
            Manner::Reads => false,
            Manner::Calls(method) => !READERS.contains(&method.as_str()),
            _ => true,
        }
    }
}

#[derive(Default)]
pub(super) struct Uses {
    pub(super) all: Vec<Use>,
    /// The names that the code binds itself, which may hide others.
    pub(super) locals: Vec<String>,
}

impl Uses {
    pub(super) fn of(tokens: &TokenStream) -> Self {
        let mut uses = Uses::default();
        match Block::parse_within.parse2(tokens.clone()) {
            // `ref mut` in a pattern changes what looks like it is only read.
            Ok(statements) if !has_ref_mut(tokens.clone()) => {
                statements.iter().for_each(|it| uses.visit_stmt(it));
            }
            _ => uses.unknown(tokens.clone()),
        }
        uses
    }

    fn add(&mut self, path: Vec<String>, manner: Manner, span: Span) {
        self.all.push(Use { path, manner, span });
    }

    /// Notes every name in `tokens`, with the fields that follow it.
    fn unknown(&mut self, tokens: TokenStream) {
        let trees = Vec::from_iter(tokens);
        for (at, tree) in trees.iter().enumerate() {
            match tree {
                TokenTree::Group(group) => self.unknown(group.stream()),
                TokenTree::Literal(text) => self.captures(&text.to_string(), text.span()),
                TokenTree::Ident(name) => {
                    let mut path = vec![word(name)];
                    if let [dot, TokenTree::Ident(field), rest @ ..] = &trees[at + 1..]
                        && is_punct(dot, '.')
                        && rest.first().is_none_or(|it| {
                            !matches!(it, TokenTree::Group(_)) && !is_punct(it, ':')
                        })
                    {
                        path.push(word(field));
                    }
                    self.add(path, Manner::Unknown, name.span());
                }
                TokenTree::Punct(_) => {}
            }
        }
    }

    /// Notes the names that `text` would capture as a format string.
    fn captures(&mut self, text: &str, span: Span) {
        for hole in text.split('{').skip(1) {
            let name = hole.split([':', '}']).next().unwrap_or_default();
            self.add(vec![name.trim().to_owned()], Manner::Reads, span);
        }
    }

    /// Notes a use of `expression` if it is a place, and otherwise looks inside it.
    fn place(&mut self, expression: &Expr, manner: Manner) {
        let (mut at, mut fields) = (expression, Vec::new());
        loop {
            at = match at {
                Expr::Field(field) => {
                    fields.push(field.member.to_token_stream().to_string().replace("r#", ""));
                    &field.base
                }
                Expr::Index(index) => {
                    self.visit_expr(&index.index);
                    fields.clear();
                    &index.expr
                }
                Expr::Unary(inner) if matches!(inner.op, UnOp::Deref(_)) => &inner.expr,
                Expr::Paren(inner) => &inner.expr,
                Expr::Group(inner) => &inner.expr,
                Expr::Path(path) => {
                    let Some(root) = path.path.get_ident() else {
                        return;
                    };
                    fields.push(word(root));
                    fields.reverse();
                    return self.add(fields, manner, expression.span());
                }
                // Several places are assigned to at once.
                Expr::Tuple(_) | Expr::Array(_) | Expr::Struct(_) | Expr::Call(_)
                    if manner == Manner::Replaces =>
                {
                    return self.unknown(at.to_token_stream());
                }
                other => return self.visit_expr(other),
            };
        }
    }
}

fn word(name: &Ident) -> String {
    name.unraw().to_string()
}

fn has_ref_mut(tokens: TokenStream) -> bool {
    let mut after_ref = false;
    tokens.into_iter().any(|tree| {
        let is = |word: &str| matches!(&tree, TokenTree::Ident(it) if it == word);
        let found = std::mem::replace(&mut after_ref, is("ref")) && is("mut");
        found || matches!(&tree, TokenTree::Group(group) if has_ref_mut(group.stream()))
    })
}

impl<'ast> Visit<'ast> for Uses {
    fn visit_expr(&mut self, expression: &'ast Expr) {
        match expression {
            Expr::Assign(assign) => {
                self.place(&assign.left, Manner::Replaces);
                self.visit_expr(&assign.right);
            }
            Expr::Binary(change) if misuse::is_assignment(&change.op) => {
                self.place(&change.left, Manner::Changes);
                self.visit_expr(&change.right);
            }
            Expr::Reference(borrow) if borrow.mutability.is_some() => {
                self.place(&borrow.expr, Manner::Changes);
            }
            Expr::Reference(borrow) => self.place(&borrow.expr, Manner::Reads),
            Expr::MethodCall(call) => {
                self.place(&call.receiver, Manner::Calls(call.method.to_string()));
                call.args.iter().for_each(|it| self.visit_expr(it));
            }
            Expr::Call(call) => {
                self.place(&call.func, Manner::Unknown);
                call.args.iter().for_each(|it| self.visit_expr(it));
            }
            // `ctx` is a mutable reference, and any other name holds its value.
            Expr::Path(path) if path.path.is_ident("ctx") || path.path.is_ident("r#ctx") => {
                self.place(expression, Manner::Unknown);
            }
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => {
                self.place(expression, Manner::Reads)
            }
            Expr::RawAddr(_) | Expr::Verbatim(_) => self.unknown(expression.to_token_stream()),
            _ => visit::visit_expr(self, expression),
        }
    }

    fn visit_lit_str(&mut self, text: &'ast syn::LitStr) {
        self.captures(&text.value(), text.span());
    }

    fn visit_pat_ident(&mut self, pattern: &'ast syn::PatIdent) {
        self.locals.push(word(&pattern.ident));
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        let is_plain = PLAIN_MACROS
            .iter()
            .any(|it| attributes::ends_in(&call.path, it));
        match call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) {
            Ok(arguments) if is_plain => {
                arguments.iter().for_each(|it| Visit::visit_expr(self, it))
            }
            _ => self.unknown(call.tokens.clone()),
        }
    }
}

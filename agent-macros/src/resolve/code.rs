//! The user's guards and actions: what they name, and the expansion of `raise!` and `now!`.

use std::collections::BTreeSet;

use proc_macro2::{Delimiter, Group, Ident, Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;

use super::model::Code;
use super::{Resolver, misuse};
use crate::parse::stream;
use crate::report::Loss;

/// Stands among a piece of code's names when it holds a `$fragment` of the user's own macro.
const FRAGMENT: &str = "$";

/// Where a piece of code stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Site {
    Guard,
    /// An arm's body, `entry` or `exit`.
    Action,
    /// An actor's argument, a duration or a default.
    Value,
}

impl Resolver<'_> {
    /// Checks and expands one expression.
    pub(super) fn expression(&mut self, tokens: TokenStream, site: Site) -> Code {
        match self.parse_expression(tokens) {
            Ok(parsed) => self.parsed(&parsed, site),
            Err(trees) => self.unparsed(trees, site),
        }
    }

    /// Gives the tokens back if they are no expression, even with their dots repaired.
    pub(super) fn parse_expression(&self, tokens: TokenStream) -> Result<Expr, Vec<TokenTree>> {
        syn::parse2(tokens.clone()).or_else(|_| {
            let trees = Vec::from_iter(tokens);
            let mended = self.mend_dots(&trees);
            mended
                .and_then(|it| syn::parse2(stream(&it)).ok())
                .ok_or(trees)
        })
    }

    pub(super) fn parsed(&mut self, expression: &Expr, site: Site) -> Code {
        match misuse::in_expression(expression, site, self.report) {
            true => Code::stub(),
            false => self.code(expression.to_token_stream(), site),
        }
    }

    pub(super) fn code(&mut self, tokens: TokenStream, site: Site) -> Code {
        let mut code = Code::default();
        self.scan(tokens.clone(), &mut code.names);
        code.tokens = match ["raise", "now", FRAGMENT]
            .iter()
            .any(|it| code.names.contains(*it))
        {
            true => self.expand(tokens, site, &mut code),
            false => tokens,
        };
        self.model.uses_time |= code.uses_time;
        code
    }

    pub(super) fn scan(&mut self, tokens: TokenStream, names: &mut BTreeSet<String>) {
        // A name after one dot is a field or a method; after two it ends a range.
        let mut dots = 0;
        for tree in tokens {
            match &tree {
                TokenTree::Group(group) => {
                    if group.delimiter() == Delimiter::None {
                        names.insert(FRAGMENT.to_owned());
                    }
                    self.scan(group.stream(), names);
                }
                TokenTree::Ident(ident) if dots != 1 => {
                    let name = ident.to_string();
                    if name == "ctx" {
                        self.model.ctx = ident.clone();
                    } else if is_reserved(name.trim_start_matches("r#")) && !names.contains(&name) {
                        self.report.on(ident, format!(
                            "`{name}` is the machine's own, and using it would bypass the compiler's checks\nhelp: use `ctx`, the state's data and `raise!`"
                        ));
                    }
                    names.insert(name.strip_prefix("r#").map(str::to_owned).unwrap_or(name));
                }
                TokenTree::Literal(literal) => {
                    // A format string captures the names in its braces.
                    let text = literal.to_string();
                    let holes = text
                        .split('{')
                        .skip(1)
                        .filter_map(|rest| rest.split('}').next());
                    let words = holes
                        .flat_map(|hole| hole.split(|c: char| !c.is_alphanumeric() && c != '_'));
                    names.extend(words.map(str::to_owned));
                }
                _ => {}
            }
            dots = match tree {
                TokenTree::Punct(dot)
                    if dot.as_char() == '.' && dot.spacing() == Spacing::Joint =>
                {
                    2
                }
                TokenTree::Punct(dot) if dot.as_char() == '.' => dots + 1,
                _ => 0,
            };
        }
    }

    fn expand(&mut self, tokens: TokenStream, site: Site, code: &mut Code) -> TokenStream {
        let trees: Vec<TokenTree> = tokens.into_iter().collect();
        let (mut rest, mut expanded) = (&trees[..], TokenStream::new());
        let mut in_path = false;
        while let Some(first) = rest.first() {
            if let [
                TokenTree::Ident(name),
                TokenTree::Punct(bang),
                TokenTree::Group(inner),
                ..,
            ] = rest
                && bang.as_char() == '!'
                && (name == "raise" || name == "now")
                && !in_path
            {
                expanded.extend(match name == "raise" {
                    true => self.raise(name, inner, site, code),
                    false => self.now(name, inner, site, code),
                });
                rest = &rest[3..];
                continue;
            }
            // `other::now!()` is some other macro.
            let done = trees.len() - rest.len();
            let is_colon =
                |tree: &TokenTree| matches!(tree, TokenTree::Punct(it) if it.as_char() == ':');
            in_path = done > 0 && is_colon(first) && is_colon(&trees[done - 1]);
            expanded.extend([match first {
                TokenTree::Group(group) if needs_parentheses(group) => {
                    let inner = self.expand(group.stream(), site, code);
                    Group::new(Delimiter::Parenthesis, inner).into()
                }
                TokenTree::Group(group) => {
                    let mut copy =
                        Group::new(group.delimiter(), self.expand(group.stream(), site, code));
                    copy.set_span(group.span());
                    copy.into()
                }
                other => other.clone(),
            }]);
            rest = &rest[1..];
        }
        expanded
    }

    fn now(&mut self, name: &Ident, inner: &Group, site: Site, code: &mut Code) -> TokenStream {
        if !inner.stream().is_empty() {
            self.report.on(inner, "`now!()` takes no arguments");
        }
        code.uses_time = true;
        let stamp = match site {
            Site::Guard => quote!(__on.now),
            Site::Action | Site::Value => quote!(__p.agenda.now),
        };
        let call = quote_spanned!(inner.span()=> (#stamp));
        quote_spanned!(name.span()=> __m::now #call)
    }

    fn raise(&mut self, name: &Ident, inner: &Group, site: Site, code: &mut Code) -> TokenStream {
        if site != Site::Action {
            self.report.hole(
                Loss::Target,
                name,
                "`raise!` belongs in an arm's body, `entry` or `exit`",
            );
            return Code::stub().tokens;
        }
        if let Some(quarantine) = self.quarantine {
            let quarantine = &self.model.chart.states[quarantine].name;
            self.report.hole(Loss::Arms, name, format!(
                "an event that is raised could carry untrusted text out of the quarantine `{quarantine}`\nhelp: end the arm with the next state, and pass it closed values"
            ));
            return quote!(());
        }
        let (path, fields) = match self.parse_expression(inner.stream()) {
            Ok(Expr::Path(event)) => (Some(event.path), TokenStream::new()),
            Ok(Expr::Struct(event)) => (Some(event.path), event.fields.into_token_stream()),
            _ => (None, TokenStream::new()),
        };
        let enum_name = self.model.event_enum.ident.clone();
        let Some(written) = path
            .as_ref()
            .and_then(|path| super::own_name(path, &enum_name))
        else {
            let message = "`raise!` names its event, so that the compiler can follow it\nhelp: write `raise!(Event)` or `raise!(Event { field: value })`";
            self.report.hole(Loss::Target, inner, message);
            return quote!(());
        };
        let Some(event) = self.event_id(written) else {
            return quote!(());
        };
        if self.model.chart.events[event].host {
            self.report.on(written, format!(
                "`{written}` is `#[host]`, so only the host can send it\nhelp: raise another event, or remove `#[host]`",
            ));
            return quote!(());
        }
        code.raises.push(event);
        if self.model.events[event].broken || self.model.events[event].name != *written {
            return quote!(());
        }
        let mut fields = Group::new(Delimiter::Brace, self.expand(fields, site, code));
        fields.set_span(written.span());
        let mut enum_name = enum_name;
        enum_name.set_span(written.span());
        quote!(__p.agenda.raise(#enum_name::#written #fields))
    }
}

/// Whether generated code keeps the machine, its input or its data in a variable of this name.
fn is_reserved(name: &str) -> bool {
    let prefixes = ["__data_", "__child_", "__passed_", "__argument_"];
    matches!(
        name,
        "__p" | "__s" | "__on" | "__cargo" | "__input" | "__call"
    ) || prefixes.iter().any(|it| name.starts_with(it))
}

/// rustc forgets the grouping of a `$fragment` that passes through a procedural macro, and would
/// read `$a * 2` as `1 + 1 * 2`.
fn needs_parentheses(group: &Group) -> bool {
    use Expr::{Binary, Cast, Closure, Range, Reference, Unary};
    group.delimiter() == Delimiter::None
        && matches!(
            syn::parse2(group.stream()),
            Ok(Binary(_) | Cast(_) | Closure(_) | Range(_) | Reference(_) | Unary(_))
        )
}

impl Code {
    /// Stands in, at any type, for code whose mistake has been reported.
    pub(crate) fn stub() -> Code {
        Code {
            tokens: quote!(__m::impossible_state()),
            ..Code::default()
        }
    }
}

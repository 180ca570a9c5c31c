//! Source text for the chart: tokens as rustfmt would space them, and doc comments.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Attribute, Expr, Ident, Lit, Meta, Type};

pub(super) fn expression(tokens: impl ToTokens) -> String {
    print(tokens.into_token_stream(), false)
}

pub(super) fn of_type(ty: &Type) -> String {
    print(ty.to_token_stream(), true)
}

pub(super) fn field(name: &Ident, ty: &Type, attrs: &[Attribute]) -> agent_chart::Field {
    agent_chart::Field {
        name: name.unraw().to_string(),
        ty: of_type(ty),
        doc: docs(attrs),
    }
}

pub(super) fn docs(attrs: &[Attribute]) -> String {
    let mut text = String::new();
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("doc")) {
        if let Meta::NameValue(pair) = &attr.meta
            && let Expr::Lit(literal) = &pair.value
            && let Lit::Str(lines) = &literal.lit
        {
            for line in lines.value().split('\n') {
                text.push_str(line.strip_prefix(' ').unwrap_or(line).trim_end());
                text.push('\n');
            }
        }
    }
    text.trim().to_owned()
}

fn print(tokens: TokenStream, is_type: bool) -> String {
    let mut text = String::new();
    // Whether an operand has just ended, and whether a space is owed before the next token.
    let (mut operand, mut space) = (false, false);
    let mut generics = 0_usize;
    let mut trees = tokens.into_iter().peekable();
    while let Some(tree) = trees.next() {
        let (word, before, after, ends) = match &tree {
            TokenTree::Group(group) => {
                let inner = print(group.stream(), is_type);
                match group.delimiter() {
                    Delimiter::Parenthesis => (format!("({inner})"), !operand, true, true),
                    Delimiter::Bracket => (format!("[{inner}]"), !operand, true, true),
                    Delimiter::Brace => (format!("{{ {inner} }}"), true, true, true),
                    Delimiter::None => (inner, true, true, true),
                }
            }
            TokenTree::Punct(first) => {
                let mut symbol = first.as_char().to_string();
                let angles = is_type || generics > 0 || text.ends_with("::");
                let mut joint = first.spacing() == Spacing::Joint;
                while joint && let Some(TokenTree::Punct(next)) = trees.peek() {
                    let longer = format!("{symbol}{}", next.as_char());
                    let operators = ":: -> => == != <= >= && || .. ..= << >> += -= *= /=";
                    if !operators.split(' ').any(|it| it == longer) || (angles && symbol == ">") {
                        break;
                    }
                    joint = next.spacing() == Spacing::Joint;
                    symbol = longer;
                    trees.next();
                }
                let (before, after, ends) = match symbol.as_str() {
                    "<" if angles => {
                        generics += 1;
                        (false, false, false)
                    }
                    ">" if angles => {
                        generics = generics.saturating_sub(1);
                        (false, true, true)
                    }
                    "." | "::" | ".." | "..=" => (!operand, false, false),
                    "," | ";" | ":" => (false, true, false),
                    "?" => (false, true, true),
                    "!" if operand => (false, false, true),
                    "!" | "-" | "*" | "&" | "'" if !operand => (true, false, false),
                    _ => (true, true, false),
                };
                (symbol, before, after, ends)
            }
            _ => {
                let word = tree.to_string();
                let is_keyword = matches!(word.as_str(), "if" | "in" | "as" | "match" | "mut");
                (word, true, true, !is_keyword)
            }
        };
        if space && before {
            text.push(' ');
        }
        text.push_str(&word);
        (operand, space) = (ends, after);
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn formatted_code_comes_back_as_it_was_written() {
        for (source, is_type) in [
            ("ctx.attempts <= MAX && !ctx.done", false),
            ("a - 1 < -b[0] * f(&x, *y)", false),
            ("matches!(n, 1..=3) || v.parse::<u8>().is_ok()", false),
            ("Move { square: 4, .. }", false),
            ("Result<Vec<(u8, &'static str)>, std::io::Error>", true),
        ] {
            assert_eq!(super::print(source.parse().unwrap(), is_type), source);
        }
    }
}

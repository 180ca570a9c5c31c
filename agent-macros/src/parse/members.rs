//! Parses the struct, the enum, the trait and a state's data, keeping every member that it can.
//!
//! A member that is lost to a typo in its neighbour would be an error wherever it is used.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::quote;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, Field, Fields, ItemEnum, ItemStruct, ItemTrait, Stmt, Token};
use syn::{TraitItem, TraitItemFn, Variant};

use super::tokens::{Tokens, is_brace, is_punct, is_word, stream};
use crate::report::Report;

pub(super) fn context(item: &[TokenTree], report: &mut Report) -> Option<ItemStruct> {
    let (mut context, members) = declaration::<ItemStruct>(item, report)?;
    if let Fields::Named(named) = &mut context.fields {
        named
            .named
            .extend(fields(&members, Field::parse_named, report));
    }
    Some(context)
}

pub(super) fn events(item: &[TokenTree], report: &mut Report) -> Option<ItemEnum> {
    let (mut events, members) = declaration::<ItemEnum>(item, report)?;
    for member in separated(&members, Variant::parse, report) {
        events
            .variants
            .extend(member.map_or_else(|trees| variant(trees, report), Some));
    }
    Some(events)
}

pub(super) fn actors(item: &[TokenTree], report: &mut Report) -> Option<ItemTrait> {
    let (mut actors, members) = declaration::<ItemTrait>(item, report)?;
    let mut tokens = Tokens(&members);
    while !tokens.is_empty() {
        actors.items.extend(trait_item(&mut tokens, report));
    }
    Some(actors)
}

/// A state's parameters.
pub(super) fn data(parameters: &Group, report: &mut Report) -> Vec<Field> {
    fn parameter(input: ParseStream<'_>) -> syn::Result<Field> {
        let mut attrs = input.call(Attribute::parse_outer)?;
        // All state data is mutable, so this is harmless.
        input.parse::<Option<Token![mut]>>()?;
        let mut field = Field::parse_named(input)?;
        attrs.append(&mut field.attrs);
        Ok(Field { attrs, ..field })
    }

    let tokens = parameters.stream();
    if tokens.is_empty() {
        return Vec::new();
    }
    let all = |input: ParseStream<'_>| {
        Punctuated::<_, Token![,]>::parse_terminated_with(input, parameter)
    };
    match all.parse2(tokens.clone()) {
        Ok(all) => all.into_iter().collect(),
        Err(_) => fields(&Vec::from_iter(tokens), parameter, report),
    }
}

/// The item; or, if what is in its braces does not parse, the item without that, and that.
fn declaration<T: Parse>(item: &[TokenTree], report: &mut Report) -> Option<(T, Vec<TokenTree>)> {
    let error = match syn::parse2(stream(item)) {
        Ok(whole) => return Some((whole, Vec::new())),
        Err(error) => error,
    };
    if let Some((shell, members)) = hollow(item) {
        return Some((shell, members.stream().into_iter().collect()));
    }
    report.syntax(error, item);
    report.drop_tokens(stream(item));
    None
}

/// Parses `trees` with their last braces emptied, and gives those too.
fn hollow<T: Parse>(trees: &[TokenTree]) -> Option<(T, &Group)> {
    let (TokenTree::Group(inside), head) = trees.split_last().filter(|it| is_brace(it.0))? else {
        return None;
    };
    let mut empty = Group::new(inside.delimiter(), TokenStream::new());
    empty.set_span(inside.span());
    Some((syn::parse2(quote!(#(#head)* #empty)).ok()?, inside))
}

/// Each member of a list with commas, or its tokens if it does not parse.
fn separated<'a, T>(
    mut rest: &'a [TokenTree],
    parser: fn(ParseStream<'_>) -> syn::Result<T>,
    report: &mut Report,
) -> Vec<Result<T, &'a [TokenTree]>> {
    let mut members = Vec::new();
    while !rest.is_empty() {
        let end = comma(rest);
        let is_break = |&at: &usize| {
            let starts = |tree| matches!(tree, &TokenTree::Ident(_)) || is_punct(tree, '#');
            at == end || (!report.is_flooded() && (starts(&rest[at]) || is_punct(&rest[at], ';')))
        };
        let parsed = |at: usize| Some((parser.parse2(stream(&rest[..at])).ok()?, at));
        let (member, at) = match (1..=end).rev().filter(is_break).find_map(parsed) {
            Some((member, at)) => (Ok(member), at),
            None => (Err(&rest[..end.max(1)]), end),
        };
        members.push(member);
        let has_separator = at == end || is_punct(&rest[at], ';');
        match at == end {
            true => {}
            false if has_separator => report.on(&rest[at], "expected `,`, and found `;`"),
            false => report.on(&rest[at - 1], "expected `,` after this"),
        }
        rest = rest
            .get(at + usize::from(has_separator)..)
            .unwrap_or_default();
    }
    members
}

/// Where the first comma outside angle brackets stands, or the end.
pub(super) fn comma(trees: &[TokenTree]) -> usize {
    let mut open = 0_usize;
    let ends = |tree| {
        open += usize::from(is_punct(tree, '<'));
        open = open.saturating_sub(usize::from(is_punct(tree, '>')));
        open == 0 && is_punct(tree, ',')
    };
    trees.iter().position(ends).unwrap_or(trees.len())
}

fn fields(
    trees: &[TokenTree],
    parser: fn(ParseStream<'_>) -> syn::Result<Field>,
    report: &mut Report,
) -> Vec<Field> {
    let members = separated(trees, parser, report).into_iter();
    let salvage = |member: Result<Field, &[TokenTree]>| {
        let trees = match member {
            Ok(field) => return Some(field),
            Err(trees) => trees,
        };
        let colon = trees.iter().position(|tree| is_punct(tree, ':'));
        match (colon, parser.parse2(stream(trees))) {
            (Some(1..), Err(error)) => report.syntax(error, trees),
            _ => report.on(stream(trees), "expected `name: Type`"),
        }
        // After our error, rustc says nothing of an unknown type, nor of any use of its values.
        let untyped = |end: usize| {
            let name = &trees[..end];
            parser.parse2(quote!(#(#name)*: __Unknown)).ok()
        };
        (1..=colon.unwrap_or(trees.len()))
            .take_while(|_| !report.is_flooded())
            .find_map(untyped)
    };
    members.filter_map(salvage).collect()
}

/// An event that did not parse.
fn variant(trees: &[TokenTree], report: &mut Report) -> Option<Variant> {
    if let Some((mut variant, inside)) = hollow::<Variant>(trees)
        && let Fields::Named(named) = &mut variant.fields
    {
        let inside = Vec::from_iter(inside.stream());
        named
            .named
            .extend(fields(&inside, Field::parse_named, report));
        return Some(variant);
    }
    report.on(
        stream(trees),
        "expected an event: `Name`, or `Name { field: Type }`",
    );
    report.drop_tokens(stream(trees));
    None
}

fn trait_item(tokens: &mut Tokens<'_>, report: &mut Report) -> Option<TraitItem> {
    let all = tokens.0;
    let item = tokens.item();
    let error = match syn::parse2(stream(item)) {
        Ok(member) => return Some(member),
        Err(error) => error,
    };
    // rustc reports a typo in a body, and an editor can complete inside it.
    if let Some((mut method, body)) = hollow::<TraitItemFn>(item) {
        let statement = Stmt::Expr(Expr::Verbatim(body.stream()), None);
        method.default.as_mut()?.stmts.push(statement);
        return Some(TraitItem::Fn(method));
    }
    let closed = |end: usize| {
        let head = &item[..end];
        Some((syn::parse2(quote!(#(#head)*;)).ok()?, end))
    };
    let starts_item = |tree| is_punct(tree, '#') || is_word(tree, "async") || is_word(tree, "fn");
    let is_boundary = |&end: &usize| {
        item[end..]
            .iter()
            .find(|tree| !is_punct(tree, ','))
            .is_none_or(starts_item)
    };
    let mut ends = (1..=item.len())
        .rev()
        .filter(is_boundary)
        .take_while(|_| !report.is_flooded());
    if let Some((member, end)) = ends.find_map(closed) {
        report.on(&item[end - 1], "expected `;` after this");
        *tokens = Tokens(&all[end..]);
        tokens.skip(',');
        return Some(member);
    }
    report.syntax(error, item);
    report.drop_tokens(stream(item));
    None
}

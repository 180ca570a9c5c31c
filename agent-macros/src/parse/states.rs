//! Parses a state: its data, and the states, hooks and clauses in its body.

use proc_macro2::{Delimiter, Group, TokenTree};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Field, Token};

use super::arms::arms;
use super::tokens::{Tokens, find_pair, inside, is_brace, is_punct, is_word, stream};
use super::{ArmSource, Clause, Hook, StateSource};
use crate::report::Report;

const MAX_DEPTH: usize = 32;

/// Whether this `fn` is plainly an ordinary function: a lower-case name and a return type.
pub(super) fn is_helper(item: &[TokenTree]) -> bool {
    let name = item.iter().skip_while(|tree| !is_word(tree, "fn")).nth(1);
    find_pair(item, ['-', '>']).is_some()
        && name.is_some_and(|name| name.to_string().starts_with(char::is_lowercase))
}

pub(super) fn state(
    attrs: Vec<Attribute>,
    item: &[TokenTree],
    depth: usize,
    report: &mut Report,
) -> Option<StateSource> {
    let (name, parameters, body) = signature(item, report)?;
    if depth > MAX_DEPTH {
        report.hole(
            name,
            format!("states can be nested {MAX_DEPTH} deep at most"),
        );
        return None;
    }
    if name == "entry" || name == "exit" {
        report.on(&name, format!("`fn {name}` belongs inside a state"));
        return None;
    }
    let mut state = StateSource {
        attrs,
        name,
        fields: parameters.map(|it| fields(it, report)).unwrap_or_default(),
        children: Vec::new(),
        entry: None,
        exit: None,
        clauses: Vec::new(),
    };
    let mut tokens = Tokens(&body);
    while !tokens.is_empty() {
        statement(&mut state, &mut tokens, depth, report);
        tokens.skip(';');
    }
    Some(state)
}

/// The name, the parameters and the body of `fn Name(..) { .. }`.
fn signature<'a>(
    item: &'a [TokenTree],
    report: &mut Report,
) -> Option<(syn::Ident, Option<&'a Group>, Vec<TokenTree>)> {
    let keyword = item.iter().position(|tree| is_word(tree, "fn"))?;
    let (before, after) = (&item[..keyword], &item[keyword + 1..]);
    let name = after.first().map(|name| syn::parse2(name.clone().into()));
    let Some(Ok::<syn::Ident, _>(name)) = name else {
        report.hole(&item[keyword], "expected the state's name after `fn`");
        return None;
    };
    if !before.is_empty() {
        let message = "a state is a plain `fn`: it has the struct's visibility, and may call actors without being `async`\nhelp: remove this";
        report.on(stream(before), message);
    }
    let (body, head) = match &after[1..] {
        [head @ .., last] if is_brace(last) || is_punct(last, ';') => (inside(last), head),
        head => (Vec::new(), head),
    };
    let parameters = head.iter().find_map(|tree| match tree {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis => Some(group),
        _ => None,
    });
    match (parameters, head.len()) {
        (None, _) => report.on(&name, format!("expected parentheses: `fn {name}()`")),
        (Some(_), 1) => {}
        (Some(_), _) => report.on(
            stream(head),
            "a state has data in parentheses, and no generics or return type\nhelp: its arms name the next state",
        ),
    }
    Some((name, parameters, body))
}

fn fields(parameters: &Group, report: &mut Report) -> Vec<Field> {
    if parameters.stream().is_empty() {
        return Vec::new();
    }
    let field = |input: ParseStream<'_>| {
        let mut attrs = input.call(Attribute::parse_outer)?;
        // All state data is mutable, so this is harmless.
        input.parse::<Option<Token![mut]>>()?;
        let mut field = Field::parse_named(input).map_err(|error| {
            syn::Error::new(error.span(), "a state's data is written `name: Type`")
        })?;
        attrs.append(&mut field.attrs);
        field.attrs = attrs;
        syn::Result::Ok(field)
    };
    let mut parsed = Vec::new();
    let all = |input: ParseStream<'_>| {
        while !input.is_empty() {
            parsed.push(field(input)?);
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(())
    };
    let outcome = all.parse2(parameters.stream());
    report.incomplete |= report.keep(outcome).is_none();
    parsed
}

fn statement(state: &mut StateSource, tokens: &mut Tokens<'_>, depth: usize, report: &mut Report) {
    let attrs = tokens.attributes(report);
    let Some(first) = tokens.0.first() else {
        return;
    };
    let starts_fn = ["fn", "pub", "async"]
        .iter()
        .any(|word| is_word(first, word));
    if starts_fn && tokens.0.iter().take(4).any(|tree| is_word(tree, "fn")) {
        let item = tokens.item();
        if item
            .iter()
            .any(|it| is_word(it, "entry") || is_word(it, "exit"))
        {
            hook(state, attrs, item, report);
        } else if is_helper(item) {
            super::stray("fn", item, report);
        } else {
            state
                .children
                .extend(self::state(attrs, item, depth + 1, report));
        }
    } else if is_word(first, "match") {
        if let Some(attr) = attrs.iter().find(|attr| !attr.path().is_ident("doc")) {
            report.on(attr, "put this attribute on an arm, or on the state");
        }
        tokens.take(1);
        let (head, block) = tokens.head_and_block();
        match block {
            Some(block) => state.clauses.extend(wait(first, head, block, report)),
            None => report.hole(first, "this `match` has no arms"),
        }
    } else if is_word(first, "if") {
        choice(state, attrs, tokens, report);
    } else {
        let ends = |tree: &TokenTree| is_punct(tree, ';') || is_brace(tree);
        let body = tokens.take(
            tokens
                .0
                .iter()
                .position(ends)
                .map_or(usize::MAX, |end| end + 1),
        );
        let names_a_state = first.to_string().starts_with(char::is_uppercase) || body.len() == 1;
        if is_punct(first, ';') {
            return;
        }
        if !names_a_state {
            let message = "a state's body lists what it waits for: `match event`, `match actor(..).await`, `if`, or the next state\nhelp: put code that runs on entry in `fn entry() { .. }`";
            report.on(stream(body), message);
            return;
        }
        state.clauses.push(Clause::Eventless(ArmSource {
            attrs,
            pattern: vec![first.clone()],
            guard: None,
            end: first.span(),
            body: if is_brace(first) {
                inside(first)
            } else {
                body.to_vec()
            },
        }));
    }
}

fn hook(state: &mut StateSource, attrs: Vec<Attribute>, item: &[TokenTree], report: &mut Report) {
    let Some((name, parameters, body)) = signature(item, report) else {
        return;
    };
    if let Some(attr) = attrs.iter().find(|attr| !attr.path().is_ident("doc")) {
        report.on(attr, format!("`{name}` takes no attributes"));
    }
    if let Some(parameters) = parameters.filter(|group| !group.stream().is_empty()) {
        let message = format!("`{name}` takes no parameters: it sees `ctx` and the state's data");
        report.on(parameters, message);
    }
    let slot = if name == "entry" {
        &mut state.entry
    } else {
        &mut state.exit
    };
    match slot {
        Some(_) => report.on(
            &name,
            format!(
                "`{}` has a second `{name}`\nhelp: merge the two",
                state.name
            ),
        ),
        None => *slot = Some(Hook { name, body }),
    }
}

fn wait(
    keyword: &TokenTree,
    head: &[TokenTree],
    block: &TokenTree,
    report: &mut Report,
) -> Option<Clause> {
    let arms = arms(&inside(block), report);
    match head {
        [only] if is_word(only, "event") => Some(Clause::Events(arms)),
        [
            TokenTree::Ident(name),
            TokenTree::Group(arguments),
            rest @ ..,
        ] if arguments.delimiter() == Delimiter::Parenthesis => {
            match rest {
                [dot, word] if is_punct(dot, '.') && is_word(word, "await") => {}
                [] => report.on(
                    stream(head),
                    format!("a state waits for its actor\nhelp: write `{name}(..).await`"),
                ),
                _ => report.on(
                    stream(rest),
                    "only `.await` can follow an actor's call\nhelp: handle its result in the arms, with `Ok(..)` and `Err(..)`",
                ),
            }
            Some(Clause::Actor {
                name: name.clone(),
                arguments: arguments.clone(),
                arms,
            })
        }
        _ => {
            report.hole(
                if head.is_empty() { keyword.clone().into() } else { stream(head) },
                "a state matches on `event` or on `actor(..).await`\nhelp: to choose by a value, write `if .. { Target } else { Other }`",
            );
            None
        }
    }
}

/// `if a { .. } else if b { .. } else { .. }`, as one eventless arm for each branch.
fn choice(
    state: &mut StateSource,
    attrs: Vec<Attribute>,
    tokens: &mut Tokens<'_>,
    report: &mut Report,
) {
    let mut keyword = tokens.take(1);
    loop {
        let (condition, block) = if is_word(&keyword[0], "if") {
            let (condition, block) = tokens.head_and_block();
            (Some(condition), block)
        } else {
            (None, tokens.take(1).first().filter(|tree| is_brace(tree)))
        };
        let Some(block) = block.filter(|_| condition.is_none_or(|it| !it.is_empty())) else {
            let message = "expected `if condition { Target } else { Other }`";
            return report.hole(&keyword[0], message);
        };
        state.clauses.push(Clause::Eventless(ArmSource {
            attrs: attrs.clone(),
            pattern: condition.unwrap_or(keyword).to_vec(),
            guard: condition.map(<[_]>::to_vec),
            body: inside(block),
            end: block.span(),
        }));
        if condition.is_none() || !tokens.at_word("else") {
            return;
        }
        keyword = tokens.take(1);
        if tokens.at_word("if") {
            keyword = tokens.take(1);
        }
    }
}

//! Parses a state: its data, and the states, hooks and clauses in its body.

use proc_macro2::{Delimiter, Group, TokenTree};
use syn::Attribute;

use super::arms::arms;
use super::tokens::{Tokens, find_pair, inside, is_brace, is_punct, is_word, stream};
use super::{ArmSource, Clause, Hook, ModelSource, StateSource, members};
use crate::report::{Loss, Report};

const MAX_DEPTH: usize = 32;

/// Names that other libraries give to `entry` and `exit`.
const HOOKS: [(&str, &str); 7] = [
    ("entry", "entry"),
    ("exit", "exit"),
    ("enter", "entry"),
    ("on_entry", "entry"),
    ("on_enter", "entry"),
    ("on_exit", "exit"),
    ("leave", "exit"),
];

fn name_of(item: &[TokenTree]) -> String {
    let name = item.iter().skip_while(|tree| !is_word(tree, "fn")).nth(1);
    name.map(TokenTree::to_string).unwrap_or_default()
}

/// Whether this `fn` is plainly an ordinary function, and not a state with a lower-case name.
pub(super) fn is_helper(attrs: &[Attribute], item: &[TokenTree]) -> bool {
    let name = name_of(item);
    if !name.starts_with(char::is_lowercase)
        || name.starts_with("r#")
        || name == "entry"
        || name == "exit"
    {
        return false;
    }
    let body = item.last().map(inside).unwrap_or_default();
    let waits = |tree| {
        ["event", "await", "fn", "model"]
            .iter()
            .any(|word| is_word(tree, word))
    };
    find_pair(item, ['-', '>']).is_some()
        || (attrs.iter().all(|attr| attr.path().is_ident("doc"))
            && body.iter().any(|tree| is_punct(tree, ';'))
            && !body.iter().any(waits))
}

pub(super) fn state(
    attrs: Vec<Attribute>,
    item: &[TokenTree],
    depth: usize,
    report: &mut Report,
) -> Option<StateSource> {
    let (name, parameters, body) = signature(item, report)?;
    if depth > MAX_DEPTH {
        report.on(
            name,
            format!("states can be nested {MAX_DEPTH} deep at most"),
        );
        report.drop_tokens(stream(item));
        return None;
    }
    if name == "entry" || name == "exit" {
        report.on(&name, format!("`fn {name}` belongs inside a state"));
        return None;
    }
    let mut state = StateSource {
        attrs,
        name,
        fields: parameters
            .map(|it| members::data(it, report))
            .unwrap_or_default(),
        children: Vec::new(),
        entry: None,
        exit: None,
        clauses: Vec::new(),
    };
    let mut tokens = Tokens(&body);
    let mut has_awaited = false;
    while !tokens.is_empty() {
        statement(&mut state, &mut tokens, (depth, &mut has_awaited), report);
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
        report.on(&item[keyword], "expected the state's name after `fn`");
        report.drop_tokens(stream(item));
        return None;
    };
    if !before.is_empty() {
        let message = "a state is a plain `fn`: it has the struct's visibility, and may call actors without being `async`\nhelp: remove this";
        report.on(stream(before), message);
    }
    let (body, head) = match &after[1..] {
        [head @ .., last] if is_brace(last) || is_punct(last, ';') => (inside(last), head),
        head => {
            report.on(item.last(), "expected the state's body, or `;`, after this");
            (Vec::new(), head)
        }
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

fn statement(
    state: &mut StateSource,
    tokens: &mut Tokens<'_>,
    (depth, has_awaited): (usize, &mut bool),
    report: &mut Report,
) {
    let attrs = tokens.attributes(report);
    let Some(first) = tokens.0.first() else {
        if let Some(attr) = attrs.last() {
            report.on(attr, "expected a state after this");
        }
        return;
    };
    let starts_fn = ["fn", "pub", "async"]
        .iter()
        .any(|word| is_word(first, word));
    if starts_fn && tokens.0.iter().take(4).any(|tree| is_word(tree, "fn")) {
        let item = tokens.item();
        let name = name_of(item);
        if let Some((_, meant)) = HOOKS.iter().find(|(written, _)| *written == name) {
            hook(state, meant, attrs, item, report);
        } else if is_helper(&attrs, item) {
            super::stray("fn", item, report);
        } else {
            state
                .children
                .extend(self::state(attrs, item, depth + 1, report));
        }
    } else if is_word(first, "match") {
        tokens.take(1);
        let (head, block) = tokens.head_and_block();
        match block {
            Some(block) => state
                .clauses
                .extend(wait(attrs, first, head, block, report)),
            None => report.hole(Loss::Arms, first, "this `match` has no arms"),
        }
    } else if let Some(model) = model(tokens.0.get(..3).unwrap_or_default()) {
        tokens.take(3);
        state
            .clauses
            .push(Clause::Model(ModelSource { attrs, ..model }));
    } else if is_word(first, "if") {
        let before = state.clauses.len();
        choice(state, attrs, tokens, report);
        if *has_awaited {
            state.clauses.truncate(before);
        }
    } else {
        let ends = |tree: &TokenTree| is_punct(tree, ';') || is_brace(tree);
        let body = tokens.take(
            tokens
                .0
                .iter()
                .position(ends)
                .map_or(usize::MAX, |end| end + 1),
        );
        if lacks_fn(&attrs, body) {
            report.on(first, "a state starts with `fn`, as in `fn Name() { .. }`");
            return report.drop_tokens(stream(body));
        }
        let names_a_state = first.to_string().starts_with(char::is_uppercase) || body.len() == 1;
        if is_punct(first, ';') {
            return;
        }
        if !names_a_state {
            let message = awaited(body).unwrap_or_else(|| "a state's body lists what it waits for: `match event`, `match actor(..).await`, `match model!(..)`, `if`, or the next state\nhelp: put code that runs on entry in `fn entry() { .. }`".to_owned());
            // The statements after it were meant to run with its result, and are the same mistake.
            let follows_a_wait =
                std::mem::replace(has_awaited, *has_awaited || awaited(body).is_some());
            if !follows_a_wait {
                report.on(stream(body), message);
            }
            if body.iter().any(|tree| {
                is_word(tree, "await")
                    || is_word(tree, "match")
                    || is_word(tree, "return")
                    || is_brace(tree)
            }) {
                report.lose(Loss::Arms);
            }
            return;
        }
        if *has_awaited {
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

/// What to say of `let value = work().await;`, or of the call alone.
fn awaited(statement: &[TokenTree]) -> Option<String> {
    let at = statement.iter().position(|tree| is_word(tree, "await"))?;
    let [
        before @ ..,
        TokenTree::Ident(actor),
        TokenTree::Group(arguments),
        _,
    ] = &statement[..at]
    else {
        return None;
    };
    let name = match before {
        [keyword, rest @ ..] if is_word(keyword, "let") => {
            rest.iter().find(|it| !is_word(it, "mut"))
        }
        _ => None,
    };
    let name = name.filter(|it| matches!(it, TokenTree::Ident(_)));
    let name = name.map_or_else(|| "result".to_owned(), ToString::to_string);
    let arms = match statement.get(at + 1).is_some_and(|it| is_punct(it, '?')) {
        true => format!("Ok({name}) => .., Err(error) => .."),
        false => format!("{name} => .."),
    };
    let arguments = if arguments.stream().is_empty() {
        ""
    } else {
        ".."
    };
    Some(format!(
        "a state waits for an actor with `match`, whose arms name the next state\nhelp: write `match {actor}({arguments}).await {{ {arms} }}`"
    ))
}

/// `model!(..)`, with no arms yet.
fn model(trees: &[TokenTree]) -> Option<ModelSource> {
    match trees {
        [TokenTree::Ident(name), bang, TokenTree::Group(arguments)]
            if name == "model" && is_punct(bang, '!') =>
        {
            Some(ModelSource {
                attrs: Vec::new(),
                name: name.clone(),
                arguments: arguments.clone(),
                arms: Vec::new(),
            })
        }
        _ => None,
    }
}

/// Whether a statement is `Name(..) { .. }`, perhaps after a word that was meant as `fn`.
fn lacks_fn(attrs: &[Attribute], statement: &[TokenTree]) -> bool {
    let ([name, TokenTree::Group(data), end]
    | [TokenTree::Ident(_), name, TokenTree::Group(data), end]) = statement
    else {
        return false;
    };
    data.delimiter() == Delimiter::Parenthesis
        && name.to_string().starts_with(char::is_uppercase)
        && (is_brace(end) || !attrs.is_empty())
}

fn hook(
    state: &mut StateSource,
    meant: &str,
    attrs: Vec<Attribute>,
    item: &[TokenTree],
    report: &mut Report,
) {
    let Some((name, parameters, body)) = signature(item, report) else {
        return;
    };

    if let Some(parameters) = parameters.filter(|group| !group.stream().is_empty()) {
        let message = format!("`{name}` takes no parameters: it sees `ctx` and the state's data");
        report.on(parameters, message);
    }
    if name != meant {
        report.on(
            &name,
            format!("a state's hooks are `entry` and `exit`\nhelp: call this `{meant}`"),
        );
    }
    let slot = if meant == "entry" {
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
        None => *slot = Some(Hook { attrs, name, body }),
    }
}

fn wait(
    attrs: Vec<Attribute>,
    keyword: &TokenTree,
    head: &[TokenTree],
    block: &TokenTree,
    report: &mut Report,
) -> Option<Clause> {
    let before = report.count();
    let arms = arms(&inside(block), report);
    let whole = report.count() == before;
    if let Some(model) = model(head.get(..3).unwrap_or_default()) {
        if head.len() > 3 {
            let message = "a model works for as long as its state is active, so nothing follows `model!(..)`\nhelp: remove this";
            report.on(stream(&head[3..]), message);
        }
        return Some(Clause::Model(ModelSource {
            attrs,
            arms,
            ..model
        }));
    }
    if let Some(attr) = attrs.iter().find(|attr| !attr.path().is_ident("doc")) {
        report.on(attr, "put this attribute on an arm, or on the state");
    }
    let head = match head {
        [owner, dot, call @ ..]
            if is_word(owner, "self") && is_punct(dot, '.') && call.len() > 1 =>
        {
            report.on(
                stream(&head[..2]),
                "a state calls an actor by its name alone\nhelp: remove this",
            );
            call
        }
        _ => head,
    };
    match head {
        [only] if is_word(only, "event") => Some(Clause::Events(arms)),
        [only] if is_word(only, "tool") => Some(Clause::Tools(arms)),
        [name, TokenTree::Group(_)] if is_word(name, "model") => {
            report.hole(Loss::Arms, name, "`model` is a macro\nhelp: write `model!`");
            None
        }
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
                whole,
            })
        }
        _ => {
            report.hole(Loss::Arms, if head.is_empty() { keyword.clone().into() } else { stream(head) },
                "a state matches on `event`, `actor(..).await`, `model!(..)` or `tool`\nhelp: to choose by a value, write `if .. { Target } else { Other }`",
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
            return report.hole(Loss::Target, &keyword[0], message);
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

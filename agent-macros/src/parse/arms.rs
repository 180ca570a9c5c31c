//! Splits the block of a `match` into arms.

use proc_macro2::TokenTree;

use super::ArmSource;
use super::tokens::{Tokens, find_pair, inside, is_brace, is_punct, is_word, stream};
use crate::report::{Loss, Report};

const ARROW: [char; 2] = ['=', '>'];
/// How many places are tried as the end of an arm's body, each at the cost of parsing it.
const TRIED: usize = 32;

pub(super) fn arms(block: &[TokenTree], report: &mut Report) -> Vec<ArmSource> {
    let mut tokens = Tokens(block);
    let mut arms = Vec::new();
    while !tokens.is_empty() {
        let attrs = tokens.attributes(report);
        let Some(&last) = tokens.0.last().as_ref() else {
            report.on(block.last(), "expected an arm after this");
            break;
        };
        let head = tokens.take(arrow(tokens.0).unwrap_or(usize::MAX));
        let (pattern, guard) = match head.iter().position(|tree| is_word(tree, "if")) {
            Some(at) => (&head[..at], Some(&head[at + 1..])),
            None => (head, None),
        };
        let pattern = last_pattern(pattern, report);
        let arrow = tokens.take(2);
        let body = body(&mut tokens, report);
        let end = block[block.len() - tokens.0.len() - 1].span();
        tokens.skip(',');
        if pattern.is_empty() || guard.is_some_and(<[_]>::is_empty) {
            // A list that ends in a comma has been reported.
            if !head.last().is_some_and(|tree| is_punct(tree, ',')) {
                let place = stream(if head.is_empty() { arrow } else { head });
                report.hole(
                    Loss::Arms,
                    place,
                    "expected `Pattern => ..` or `Pattern if guard => ..`",
                );
            }
            continue;
        }
        match (arrow.first(), &body) {
            (None, _) => report.hole(
                Loss::Target,
                last,
                "expected `=>` and the next state after this",
            ),
            (_, None) => report.hole(
                Loss::Target,
                stream(arrow),
                "expected the next state, or an action, after this",
            ),
            (Some(first), _) if is_punct(first, '-') => {
                report.on(stream(arrow), "an arm's arrow is `=>`")
            }
            _ => {}
        }
        arms.push(ArmSource {
            attrs,
            pattern: pattern.to_vec(),
            guard: guard.map(<[_]>::to_vec),
            body: body.unwrap_or_default(),
            end,
        });
    }
    arms
}

/// Where the arm's `=>` stands, or a `->` that was typed for it.
fn arrow(trees: &[TokenTree]) -> Option<usize> {
    let mut from = 0;
    loop {
        let end = from + trees[from..].iter().position(|tree| is_punct(tree, '>'))?;
        let pair = &trees[end.saturating_sub(1)..=end];
        if find_pair(pair, ARROW)
            .or_else(|| find_pair(pair, ['-', '>']))
            .is_some()
        {
            return Some(end - 1);
        }
        from = end + 1;
    }
}

/// No pattern has a comma outside brackets, so what stands before one is an arm without an arrow.
fn last_pattern<'a>(trees: &'a [TokenTree], report: &mut Report) -> &'a [TokenTree] {
    let Some(comma) = trees.iter().rposition(|tree| is_punct(tree, ',')) else {
        return trees;
    };
    let message = "expected an arm: `Pattern => Target`\nhelp: events that share an arm are written `A | B => Target`";
    report.hole(Loss::Arms, stream(&trees[..=comma]), message);
    &trees[comma + 1..]
}

fn body(tokens: &mut Tokens<'_>, report: &mut Report) -> Option<Vec<TokenTree>> {
    let first = tokens.0.first().filter(|tree| !is_punct(tree, ','))?;
    if is_brace(first) {
        tokens.take(1);
        return Some(inside(first));
    }
    if tokens.0.get(1).is_none_or(|next| is_punct(next, ',')) {
        return Some(tokens.take(1).to_vec());
    }
    // The body ends somewhere before the next arm's arrow.
    let next_arrow = find_pair(tokens.0, ARROW);
    let room = &tokens.0[..next_arrow.unwrap_or(tokens.0.len())];
    let is_whole = |&end: &usize| syn::parse2::<syn::Expr>(stream(&room[..end])).is_ok();
    let commas: Vec<usize> = (0..room.len())
        .filter(|&at| is_punct(&room[at], ','))
        .collect();
    let end = match commas[..] {
        [only] if next_arrow.is_some() || only + 1 == room.len() => Some(only),
        // Generic arguments and closures hold commas too.
        _ => (commas.iter().copied().take(TRIED).find(is_whole)).or(commas.first().copied()),
    };
    let end = match (end, next_arrow) {
        (Some(end), _) => end,
        (None, None) => room.len(),
        (None, Some(_)) => {
            let mut ends = (1..room.len()).rev().take(TRIED);
            let end = ends.find(is_whole).unwrap_or(1);
            if !room.get(end - 1).is_some_and(is_brace) {
                report.on(stream(&tokens.0[..end]), "expected `,` after this arm");
            }
            end
        }
    };
    Some(tokens.take(end).to_vec())
}

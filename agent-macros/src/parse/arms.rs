//! Splits the block of a `match` into arms.

use proc_macro2::TokenTree;

use super::ArmSource;
use super::tokens::{Tokens, find_pair, inside, is_brace, is_punct, is_word, stream};
use crate::report::Report;

const ARROW: [char; 2] = ['=', '>'];

pub(super) fn arms(block: &[TokenTree], report: &mut Report) -> Vec<ArmSource> {
    let mut tokens = Tokens(block);
    let mut arms = Vec::new();
    while !tokens.is_empty() {
        let attrs = tokens.attributes(report);
        let Some(arrow) = find_pair(tokens.0, ARROW).filter(|&arrow| arrow > 0) else {
            let rest = if tokens.is_empty() { block } else { tokens.0 };
            report.hole(stream(rest), "expected an arm: `Pattern => Target`");
            break;
        };
        let head = tokens.take(arrow);
        let arrow = tokens.take(2);
        let body = body(&mut tokens, report);
        let end = block[block.len() - tokens.0.len() - 1].span();
        tokens.skip(',');
        let (pattern, guard) = match head.iter().position(|tree| is_word(tree, "if")) {
            Some(at) => (&head[..at], Some(&head[at + 1..])),
            None => (head, None),
        };
        match body {
            _ if pattern.is_empty() || guard.is_some_and(<[_]>::is_empty) => {
                report.hole(stream(head), "expected `Pattern if guard`");
            }
            None => report.hole(
                stream(arrow),
                "expected the next state, or an action, after `=>`",
            ),
            Some(body) => arms.push(ArmSource {
                attrs,
                pattern: pattern.to_vec(),
                guard: guard.map(<[_]>::to_vec),
                body,
                end,
            }),
        }
    }
    arms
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
        _ => commas.iter().copied().find(is_whole),
    };
    let end = match (end, next_arrow) {
        (Some(end), _) => end,
        (None, None) => room.len(),
        (None, Some(_)) => {
            let end = (1..room.len()).rev().find(is_whole).unwrap_or(1);
            if !room.get(end - 1).is_some_and(is_brace) {
                report.on(stream(&tokens.0[..end]), "expected `,` after this arm");
            }
            end
        }
    };
    Some(tokens.take(end).to_vec())
}

//! Refuses input that would overflow the stack of a recursive parser.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::report::Report;

/// The most tokens in one unbroken expression or type, counting those that it is nested in.
const MAX_RUN: usize = 600;
/// What a level of brackets counts as.
const LEVEL: usize = 4;

pub(crate) fn check_size(input: TokenStream, report: &mut Report) -> bool {
    let mut groups = vec![(input, 0)];
    while let Some((tokens, base)) = groups.pop() {
        let mut run = base;
        for tree in tokens {
            run += 1;
            if run > MAX_RUN {
                report.at(
                    tree.span(),
                    format!("this is too long or too deeply nested for a machine: over {MAX_RUN} tokens without a break\nhelp: move it into a function outside `machine!`"),
                );
                return false;
            }
            match tree {
                TokenTree::Group(group) => {
                    groups.push((group.stream(), run + LEVEL));
                    if group.delimiter() == Delimiter::Brace {
                        run = base;
                    }
                }
                TokenTree::Punct(punct) if matches!(punct.as_char(), ',' | ';' | '#') => run = base,
                _ => {}
            }
        }
    }
    true
}

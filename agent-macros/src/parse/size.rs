//! Refuses input that would overflow the stack of a recursive parser.
//!
//! How deep a token lies in the syntax tree is at most the number of tokens since the last break,
//! plus the depth at which that break happened. A break is where a list or a block goes on to its
//! next item, so input of any length passes as long as no single expression or type is huge.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

use crate::report::Report;

/// The most tokens in one unbroken expression or type, counting those that it is nested in.
const MAX_RUN: usize = 1000;
/// What a level of brackets counts as, since it takes more stack than an operator does.
const LEVEL: usize = 8;
/// What an operator or a keyword adds when it stands before its operand, and so nests it.
const PREFIX: usize = 7;

/// What the token before was, as far as it matters here.
#[derive(Clone, Copy, PartialEq)]
enum Last {
    /// Nothing, an operator or a keyword, so a `|` opens a closure.
    Operator,
    Name,
    /// A literal or a bracket, which cannot take generic arguments.
    Value,
    Braces,
    Pound,
    /// The first half of an operator.
    Joint(char),
}

/// The depth so far among the tokens of one group.
struct Run {
    base: usize,
    depth: usize,
    last: Last,
    /// The depth at each `<`, and each closure's `|`, that is still open. A comma goes back to it.
    open: Vec<(char, usize)>,
    /// The depth at the last `if`, which its `else` goes back to.
    choice: usize,
}

pub(crate) fn check_size(input: TokenStream, report: &mut Report) -> bool {
    let mut groups = vec![(input, 0)];
    while let Some((tokens, base)) = groups.pop() {
        let mut run = Run {
            base,
            depth: base,
            last: Last::Operator,
            open: Vec::new(),
            choice: base,
        };
        for tree in tokens {
            run.take(&tree);
            if run.depth > MAX_RUN {
                report.at(
                    tree.span(),
                    format!("this is too long or too deeply nested for a machine: over {MAX_RUN} tokens without a break\nhelp: move it into a function outside `machine!`"),
                );
                return false;
            }
            if let TokenTree::Group(group) = tree {
                groups.push((group.stream(), run.depth + LEVEL));
            }
        }
    }
    true
}

impl Run {
    fn take(&mut self, tree: &TokenTree) {
        self.depth += 1;
        let before = self.last;
        self.last = match tree {
            TokenTree::Ident(word) => self.word(&word.to_string()),
            TokenTree::Punct(punct) => {
                let closed = self.symbol(punct.as_char());
                match punct.as_char() {
                    '#' => Last::Pound,
                    '?' => Last::Value,
                    symbol if punct.spacing() == Spacing::Joint && !closed => Last::Joint(symbol),
                    _ => Last::Operator,
                }
            }
            // Attributes are a flat list.
            TokenTree::Group(group)
                if self.last == Last::Pound && group.delimiter() == Delimiter::Bracket =>
            {
                self.depth = self.depth.saturating_sub(2).max(self.base);
                Last::Operator
            }
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Last::Braces,
            TokenTree::Group(_) | TokenTree::Literal(_) => Last::Value,
        };
        let is_operator = |last| matches!(last, Last::Operator | Last::Joint(_));
        let can_nest = match tree {
            TokenTree::Punct(punct) => !matches!(punct.as_char(), ':' | '=' | '>'),
            other => matches!(other, TokenTree::Ident(_)),
        };
        if can_nest && is_operator(before) && is_operator(self.last) {
            self.depth += PREFIX;
        }
    }

    fn restart(&mut self) {
        (self.depth, self.choice) = (self.base + 1, self.base);
        self.open.clear();
    }

    fn word(&mut self, word: &str) -> Last {
        match word {
            "else" if self.last == Last::Braces => self.depth = self.choice + 1,
            "as" | "in" => {}
            _ if self.last == Last::Braces => self.restart(),
            _ => {}
        }
        match word {
            "if" => self.choice = self.depth,
            "return" | "break" | "yield" | "move" | "async" | "static" | "const" | "match"
            | "while" | "in" | "mut" | "become" => {}
            _ => return Last::Name,
        }
        Last::Operator
    }

    /// Says whether the symbol closed a closure's parameters.
    fn symbol(&mut self, symbol: char) -> bool {
        let innermost = self.open.last().copied();
        match (self.last, symbol, innermost) {
            (_, ';', _) | (Last::Joint('='), '>', _) | (Last::Braces, '#', _) => self.restart(),
            (_, ',', Some((_, depth))) => self.depth = depth,
            (_, ',', None) => self.restart(),
            (Last::Joint('-'), '>', _) => self.depth += LEVEL,
            (Last::Value | Last::Joint('<'), '<', _) => {}
            (_, '>', Some(('<', _))) => drop(self.open.pop()),
            (_, '|', Some(('|', _))) => return self.open.pop().is_some(),
            (Last::Name | Last::Value | Last::Braces | Last::Joint('|'), '|', _) => {}
            (_, '<' | '|', _) => {
                self.depth += PREFIX;
                self.open.push((symbol, self.depth));
            }
            _ => {}
        }
        false
    }
}

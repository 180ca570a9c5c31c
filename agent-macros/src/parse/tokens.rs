//! A cursor over token trees.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use syn::Attribute;
use syn::parse::Parser;

use crate::report::{Loss, Report};

pub(super) fn is_word(tree: &TokenTree, word: &str) -> bool {
    matches!(tree, TokenTree::Ident(ident) if ident == word)
}

pub(crate) fn is_punct(tree: &TokenTree, symbol: char) -> bool {
    matches!(tree, TokenTree::Punct(punct) if punct.as_char() == symbol)
}

pub(crate) fn is_brace(tree: &TokenTree) -> bool {
    matches!(tree, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

pub(crate) fn stream(trees: &[TokenTree]) -> TokenStream {
    trees.iter().cloned().collect()
}

/// What is inside a group.
pub(super) fn inside(tree: &TokenTree) -> Vec<TokenTree> {
    match tree {
        TokenTree::Group(group) => group.stream().into_iter().collect(),
        _ => Vec::new(),
    }
}

/// Where the two-character operator `pair` first stands.
pub(super) fn find_pair(trees: &[TokenTree], pair: [char; 2]) -> Option<usize> {
    trees.windows(2).position(|window| {
        matches!(&window[0], TokenTree::Punct(first)
            if first.as_char() == pair[0] && first.spacing() == Spacing::Joint)
            && is_punct(&window[1], pair[1])
    })
}

fn attribute(trees: &[TokenTree], report: &mut Report) -> Vec<Attribute> {
    let error = match Attribute::parse_outer.parse2(stream(trees)) {
        Ok(attrs) => return attrs,
        Err(error) => error,
    };
    // The name that other statechart tools use is a keyword in Rust.
    if let [word] = &inside(&trees[1])[..]
        && is_word(word, "final")
    {
        report.on(
            word,
            "`#[final]` has no meaning here\nhelp: did you mean `#[terminal]`?",
        );
        return vec![syn::parse_quote_spanned!(word.span()=> #[terminal])];
    }
    report.syntax(error, trees);
    report.lose(Loss::States);
    report.lost_attribute = true;
    Vec::new()
}

pub(super) struct Tokens<'a>(pub(super) &'a [TokenTree]);

impl<'a> Tokens<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn at_word(&self, word: &str) -> bool {
        self.0.first().is_some_and(|tree| is_word(tree, word))
    }

    pub(super) fn take(&mut self, count: usize) -> &'a [TokenTree] {
        let (taken, rest) = self.0.split_at(count.min(self.0.len()));
        self.0 = rest;
        taken
    }

    pub(super) fn skip(&mut self, symbol: char) {
        if self.0.first().is_some_and(|tree| is_punct(tree, symbol)) {
            self.take(1);
        }
    }

    pub(super) fn attributes(&mut self, report: &mut Report) -> Vec<Attribute> {
        let mut attrs = Vec::new();
        while let [pound, next, ..] = self.0
            && is_punct(pound, '#')
        {
            if is_punct(next, '!') {
                let message = "an inner attribute has no place here\nhelp: write it as `#[..]` or `///` on the struct or the state";
                report.on(stream(self.take(3)), message);
            } else {
                attrs.extend(attribute(self.take(2), report));
            }
        }
        attrs
    }

    /// Takes one item: up to its braces, or its semicolon.
    pub(super) fn item(&mut self) -> &'a [TokenTree] {
        let has = |word| self.0.iter().take(3).any(|tree| is_word(tree, word));
        let to_semicolon = !has("fn") && ["use", "const", "static"].into_iter().any(has);
        let ends = |tree| is_punct(tree, ';') || (is_brace(tree) && !to_semicolon);
        let end = self
            .0
            .iter()
            .position(ends)
            .map_or(usize::MAX, |end| end + 1);
        match self.0 {
            // `fn Name()` with no `;`, and then whatever comes next.
            [first, _, TokenTree::Group(_), next, ..]
                if end > 4
                    && is_word(first, "fn")
                    && (is_punct(next, '#')
                        || ["fn", "match", "if"].iter().any(|it| is_word(next, it))) =>
            {
                self.take(3)
            }
            _ => self.take(end),
        }
    }

    /// After `if` or `match`, takes what stands before its block, and the block.
    pub(super) fn head_and_block(&mut self) -> (&'a [TokenTree], Option<&'a TokenTree>) {
        let mut open = 0;
        for (index, tree) in self.0.iter().enumerate() {
            if ["match", "if", "else"]
                .iter()
                .any(|word| is_word(tree, word))
            {
                open += 1;
            } else if !is_brace(tree) || self.0.get(index + 1).is_some_and(|it| is_punct(it, '=')) {
                // Braces before `=` are a pattern's.
            } else if open > 0 {
                open -= 1;
            } else {
                return (self.take(index), self.take(1).first());
            }
        }
        (self.take(usize::MAX), None)
    }
}

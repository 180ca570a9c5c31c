//! Collects every mistake in a machine, so that one build shows them all.

use std::collections::HashSet;
use std::fmt::Display;

use agent_chart::Lint;
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;

/// How many names an error lists when none is close.
const LISTED: usize = 8;
/// After this many errors, work that only makes them better is skipped, since it is quadratic.
const POLISHED: usize = 100;
/// Longer names are not compared for slips.
const MAX_NAME: usize = 80;

/// What a mistake took out of the graph. The checks that would only echo that are not run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    /// Where an arm leads.
    Target,
    /// An arm for some event.
    Event,
    /// A call of some actor.
    Call,
    /// Arms of any kind.
    Arms,
    /// A state, its kind, or which one is initial.
    States,
    /// An event in some `#[only_after(..)]`.
    Approval,
    /// The chart is past a limit, so nothing about it is checked.
    Everything,
}

impl Loss {
    /// Whether the loss can make this check fail on a machine that is otherwise correct.
    fn upsets(self, lint: Lint) -> bool {
        match lint {
            Lint::ModelAfterApproval
            | Lint::ValueAfterApproval
            | Lint::TaintedAction
            | Lint::UnguardedCall => true,
            _ if self == Loss::Approval => false,
            Lint::HiddenArm => false,
            Lint::NeverDone => self == Loss::States,
            Lint::UnusedEvent => matches!(self, Loss::Event | Loss::Arms),
            Lint::UnusedActor => matches!(self, Loss::Call | Loss::Arms),
            _ => true,
        }
    }
}

#[derive(Default)]
pub(crate) struct Report {
    errors: Vec<syn::Error>,
    losses: Vec<Loss>,
    /// The names in declarations that were reported and dropped. Their uses are no new mistake.
    dropped: HashSet<String>,
    /// The user's types are such that no code for the machine could compile.
    pub(crate) fatal: bool,
    /// Something that was not understood may have held an `#[initial]`.
    pub(crate) lost_attribute: bool,
}

impl Report {
    pub(crate) fn at(&mut self, span: Span, message: impl Display) {
        self.errors.push(syn::Error::new(span, message));
    }

    pub(crate) fn on(&mut self, tokens: impl ToTokens, message: impl Display) {
        self.errors.push(syn::Error::new_spanned(tokens, message));
    }

    pub(crate) fn add(&mut self, error: syn::Error) {
        self.errors.push(error);
    }

    /// Reports a mistake that leaves a hole in the graph.
    pub(crate) fn hole(&mut self, loss: Loss, tokens: impl ToTokens, message: impl Display) {
        self.lose(loss);
        self.on(tokens, message);
    }

    pub(crate) fn lose(&mut self, loss: Loss) {
        if !self.has_lost(loss) {
            self.losses.push(loss);
        }
    }

    pub(crate) fn has_lost(&self, loss: Loss) -> bool {
        self.losses.contains(&loss)
    }

    /// The checks that the losses so far would upset.
    pub(crate) fn excused(&self) -> impl Iterator<Item = Lint> {
        let lints = Lint::ALL.into_iter().map(|(lint, _)| lint);
        lints.filter(|&lint| self.losses.iter().any(|loss| loss.upsets(lint)))
    }

    /// Notes that these tokens, which may have declared anything that they name, are left out.
    pub(crate) fn drop_tokens(&mut self, tokens: TokenStream) {
        self.lost_attribute = true;
        self.lose(Loss::Arms);
        self.lose(Loss::States);
        for tree in tokens {
            match tree {
                TokenTree::Ident(name) => self.dropped.extend([name.to_string()]),
                TokenTree::Group(group) => self.drop_tokens(group.stream()),
                _ => {}
            }
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.errors.len()
    }

    pub(crate) fn is_flooded(&self) -> bool {
        self.errors.len() > POLISHED
    }

    pub(crate) fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    /// Reports a syntax error in `tokens`. One at their end has no token of its own to be on.
    pub(crate) fn syntax(&mut self, error: syn::Error, tokens: &[TokenTree]) {
        let message = error.to_string();
        match (
            message.strip_prefix("unexpected end of input, "),
            tokens.last(),
        ) {
            (Some(expected), Some(last)) => self.on(last, format!("{expected} after this")),
            _ => self.errors.push(error),
        }
    }

    /// Reports a name that is not among `known`. If it is plainly a typo for one of them, gives
    /// the position of that, so that the machine is checked as if it had been written.
    pub(crate) fn unknown<'a>(
        &mut self,
        what: &str,
        name: &Ident,
        known: impl Iterator<Item = &'a Ident>,
    ) -> Option<usize> {
        let typed = name.to_string();
        if self.dropped.contains(&typed) || self.has_lost(Loss::Everything) {
            return None;
        }
        if self.is_flooded() {
            self.on(name, format!("there is no {what} `{name}`"));
            return None;
        }
        let known: Vec<String> = known.map(Ident::to_string).collect();
        let known: Vec<&str> = known.iter().map(String::as_str).collect();
        let guesses = nearest(&typed, &known);
        let guessed: Vec<&str> = guesses.iter().take(3).map(|&at| known[at]).collect();
        let help = if !guessed.is_empty() {
            format!("did you mean {}?", list(&guessed))
        } else if known.is_empty() {
            format!("declare it; there is no {what} yet")
        } else if known.len() > LISTED {
            format!("declare it, or use one such as {}", list(&known[..LISTED]))
        } else {
            format!("declare it, or use {}", list(&known))
        };
        self.on(name, format!("there is no {what} `{name}`\nhelp: {help}"));
        guesses.first().copied().filter(|_| guesses.len() == 1)
    }

    /// The errors, from the top of the file down.
    pub(crate) fn into_tokens(mut self) -> TokenStream {
        if proc_macro::is_available() {
            self.errors.sort_by_cached_key(|error| {
                let span = error.span().unwrap();
                (span.line(), span.column())
            });
        }
        let errors = self.errors.into_iter();
        errors.map(syn::Error::into_compile_error).collect()
    }
}

/// The names that `typed` is most likely a typo for, all equally near.
fn nearest(typed: &str, known: &[&str]) -> Vec<usize> {
    let fold = |name: &str| {
        name.trim_start_matches("r#")
            .to_lowercase()
            .replace('_', "")
    };
    let typed = fold(typed);
    let mut most = typed.len().div_ceil(3).min(typed.len().saturating_sub(1));
    let mut nearest = Vec::new();
    for (index, name) in known.iter().map(|name| fold(name)).enumerate() {
        if name.len() > MAX_NAME || name.len().abs_diff(typed.len()) > most {
            continue;
        }
        let distance = strsim::osa_distance(&typed, &name);
        if distance < most {
            (most, nearest) = (distance, Vec::new());
        }
        nearest.extend((distance == most).then_some(index));
    }
    nearest
}

/// The name that `typed` is most likely a typo for.
pub(crate) fn closest(typed: &str, known: &[&str]) -> Option<usize> {
    nearest(typed, known).first().copied()
}

/// `` `a`, `b` or `c` ``.
pub(crate) fn list(names: &[&str]) -> String {
    let quoted: Vec<String> = names.iter().map(|name| format!("`{name}`")).collect();
    match quoted.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} or {last}", rest.join(", ")),
        None => String::new(),
    }
}

//! Collects every mistake in a machine, so that one build shows them all.

use std::fmt::Display;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;

/// How many names an error lists when none is close.
const LISTED: usize = 8;

#[derive(Default)]
pub(crate) struct Report {
    errors: Vec<syn::Error>,
    /// Part of the graph was lost to a mistake, so the graph checks would only echo that.
    pub(crate) incomplete: bool,
    /// The user's types are such that no code for the machine could compile.
    pub(crate) fatal: bool,
    /// An attribute was not understood, and may have been meant as `#[initial]`.
    pub(crate) lost_attribute: bool,
}

impl Report {
    pub(crate) fn at(&mut self, span: Span, message: impl Display) {
        self.errors.push(syn::Error::new(span, message));
    }

    pub(crate) fn on(&mut self, tokens: impl ToTokens, message: impl Display) {
        self.errors.push(syn::Error::new_spanned(tokens, message));
    }

    /// Reports a mistake that leaves a hole in the graph.
    pub(crate) fn hole(&mut self, tokens: impl ToTokens, message: impl Display) {
        self.incomplete = true;
        self.on(tokens, message);
    }

    pub(crate) fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    /// Reports a name that is not among `known`, and gives the position of the one that was
    /// probably meant, so that the rest of the machine is checked as if it had been written.
    pub(crate) fn unknown<'a>(
        &mut self,
        what: &str,
        name: &syn::Ident,
        known: impl Iterator<Item = &'a str>,
    ) -> Option<usize> {
        let known: Vec<&str> = known.collect();
        let guess = closest(&name.to_string(), &known);
        let help = match guess {
            Some(index) => format!("did you mean `{}`?", known[index]),
            None if known.is_empty() => format!("declare it; there is no {what} yet"),
            None if known.len() > LISTED => {
                format!(
                    "declare it, or use one of {} and so on",
                    list(&known[..LISTED])
                )
            }
            None => format!("declare it, or use {}", list(&known)),
        };
        self.on(name, format!("there is no {what} `{name}`\nhelp: {help}"));
        guess
    }

    pub(crate) fn into_tokens(self) -> TokenStream {
        let errors = self.errors.into_iter();
        errors.map(syn::Error::into_compile_error).collect()
    }
}

/// The name that `typed` is most likely a slip for.
pub(crate) fn closest(typed: &str, known: &[&str]) -> Option<usize> {
    let fold = |name: &str| name.to_lowercase().replace('_', "");
    let typed = fold(typed);
    let distance = |name: &&str| strsim::osa_distance(&typed, &fold(name));
    let (distance, index) = known.iter().map(distance).zip(0..).min()?;
    (distance <= typed.len().div_ceil(3).min(typed.len().saturating_sub(1))).then_some(index)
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

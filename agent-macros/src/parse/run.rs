//! Parses the body of a tool's arm.

use proc_macro2::{Ident, TokenTree};

use super::ArmSource;
use super::arms::arms;
use super::tokens::{inside, is_brace, is_punct, is_word, stream};
use crate::report::{Loss, Report};

/// `match run!() { .. }`
#[derive(Clone)]
pub(crate) struct RunSource {
    pub(crate) name: Ident,
    pub(crate) arms: Vec<ArmSource>,
    /// No arm was lost to a syntax error.
    pub(crate) whole: bool,
}

impl RunSource {
    /// `None` for a plain `run!()`, and after a mistake.
    pub(crate) fn parse(arm: &ArmSource, report: &mut Report) -> Option<Self> {
        let body = match &arm.body[..] {
            // That there is none has been reported.
            [] if report.has_lost(Loss::Target) => return None,
            [body @ .., last] if is_punct(last, ';') => body,
            body => body,
        };
        let (call, block) = match body {
            [keyword, call @ .., block] if is_word(keyword, "match") && is_brace(block) => {
                (call, Some(block))
            }
            call => (call, None),
        };
        let mistake = match call {
            [
                TokenTree::Ident(name),
                bang,
                TokenTree::Group(given),
                rest @ ..,
            ] if name == "run" && is_punct(bang, '!') => match (given.stream().is_empty(), rest) {
                (true, []) => {
                    let before = report.count();
                    let arms = arms(&inside(block?), report);
                    let (name, whole) = (name.clone(), report.count() == before);
                    return Some(RunSource { name, arms, whole });
                }
                (false, _) => {
                    "`run!()` takes no arguments: the model gives them, and the machine those that are `#[state]`"
                }
                (true, _) => {
                    "nothing can follow `run!()`\nhelp: to act on the result, write `match run!() { Ok(value) => .., Err(error) => .. }`"
                }
            },
            [name, TokenTree::Group(_)] if is_word(name, "run") => {
                "`run` is a macro\nhelp: write `run!()`"
            }
            _ => {
                "a tool's arm is `run!()`, or `match run!() { .. }` to act on the result\nhelp: to refuse some calls, give the arm a guard; for the model to choose the next state, use an event"
            }
        };
        report.hole(
            Loss::Target,
            stream(if call.is_empty() { &arm.pattern } else { call }),
            mistake,
        );
        None
    }
}

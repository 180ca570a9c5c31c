//! Resolves the arms for what an actor or a tool returned.

use agent_chart::{ActorId, ArmId, ResultPattern, StateId, ToolId, Trigger, WaitId};
use proc_macro2::Ident;
use quote::quote;
use syn::{Pat, Type};

use super::arms::Alternative;
use super::model::{Coverage, Pattern};
use super::{Resolver, attributes, patterns};
use crate::parse::{ArmSource, stream};
use crate::report::Loss;

/// Whose result some arms take.
pub(super) enum Callee {
    Actor(ActorId, WaitId),
    Tool {
        tool: ToolId,
        offer: ArmId,
        /// The pattern of the offer, whose bindings these arms see too.
        arguments: Option<Pattern>,
    },
}

impl Callee {
    fn trigger(&self, outcome: ResultPattern) -> Trigger {
        match *self {
            Callee::Actor(_, wait) => Trigger::Actor(wait, outcome),
            Callee::Tool { offer, .. } => Trigger::Returned(offer, outcome),
        }
    }

    /// The pattern for all that an arm is given, from that for the result, if there is one.
    fn pattern(&self, result: Option<Pattern>) -> Option<Pattern> {
        let Callee::Tool { arguments, .. } = self else {
            return result;
        };
        let Some(mut result) = result else {
            let unconditional = |it| Pattern {
                refutable: false,
                ..it
            };
            return arguments.clone().map(unconditional);
        };
        let outer = arguments
            .as_ref()
            .map_or(Some(quote!(_)), |it| it.tokens.clone());
        let both = outer.zip(result.tokens);
        result.tokens = both.map(|(outer, inner)| quote!((#outer, #inner)));
        let outer = arguments.iter().flat_map(|it| it.bindings.clone());
        result.bindings.extend(outer);
        Some(result)
    }
}

impl Resolver<'_> {
    /// Adds the arms, and gives what rustc is to check, unless there was a mistake. `name` is the
    /// token to point at, and `whole` says that no arm was lost to a syntax error.
    pub(super) fn result_arms(
        &mut self,
        state: StateId,
        callee: &Callee,
        name: &Ident,
        arms: Vec<ArmSource>,
        whole: bool,
    ) -> Option<Coverage> {
        let (model, chart) = (&self.model, &self.model.chart);
        let (called, output, written_output, broken) = match *callee {
            Callee::Actor(id, _) => {
                let it = &model.actors[id];
                (
                    it.name.clone(),
                    it.output.clone(),
                    chart.actors[id].output.clone(),
                    it.broken,
                )
            }
            Callee::Tool { tool, .. } => {
                let it = &model.tools[tool];
                (
                    it.name.clone(),
                    it.output.clone(),
                    chart.tools[tool].output.clone(),
                    it.broken,
                )
            }
        };
        let mut typed = match callee {
            Callee::Actor(..) => called == *name,
            Callee::Tool { .. } => !broken,
        };
        let mut sound = typed && !broken;
        let end = arms.last().map_or(name.span(), |arm| arm.end);
        let (mut unguarded, mut outcomes) = (Vec::new(), Vec::new());
        for arm in arms {
            let Some(written) = self.pattern(&arm.pattern) else {
                sound = false;
                continue;
            };
            if let Some(message) = slip(&written) {
                self.report.hole(Loss::Target, &written, message);
                sound = false;
                continue;
            }
            let (outcome, mut pattern) = patterns::result(&written);
            if typed
                && matches!(outcome, ResultPattern::Ok | ResultPattern::Err)
                && is_no_result(&output)
            {
                self.report.on(&written, format!(
                    "`{called}` returns `{written_output}`, not a `Result`\nhelp: take its value with one arm, `value => ..`, or have it return a `Result`",
                ));
                (typed, sound) = (false, false);
            }
            outcomes.push((outcome, arm.guard.is_none()));
            if let Some(pattern) = &mut pattern {
                unguarded.extend(pattern.tokens.clone().filter(|_| arm.guard.is_none()));
                pattern.tokens.take_if(|_| !typed);
            }
            let only = Alternative {
                trigger: callee.trigger(outcome),
                pattern: callee.pattern(pattern),
                place: stream(&arm.pattern),
            };
            self.arm(state, arm, vec![only]);
        }
        let is_fallible = !written_output.contains("Infallible");
        let is_checked =
            sound && whole && self.handles_all(callee, (&called, name), is_fallible, &outcomes);
        is_checked.then_some(Coverage {
            output,
            patterns: unguarded,
            start: name.span(),
            end,
        })
    }

    /// Checks that `Ok` and `Err` each have an unguarded arm. Finer gaps are left to rustc.
    fn handles_all(
        &mut self,
        callee: &Callee,
        (called, name): (&Ident, &Ident),
        is_fallible: bool,
        arms: &[(ResultPattern, bool)],
    ) -> bool {
        let has = |outcome| arms.iter().any(|&(it, _)| it == outcome);
        let is_result = is_fallible && (has(ResultPattern::Ok) || has(ResultPattern::Err));
        let is_split = is_result && !arms.contains(&(ResultPattern::Any, true));
        let needed = [
            (ResultPattern::Ok, "`Ok`", "Ok(value)", is_split),
            (ResultPattern::Err, "`Err`", "Err(error)", is_split),
            (
                ResultPattern::Unknown,
                "an unknown outcome",
                "unknown!()",
                has(ResultPattern::Unknown),
            ),
        ];
        let mut handled = true;
        for (outcome, what, example, is_needed) in needed {
            if is_needed && !arms.contains(&(outcome, true)) {
                let when = if has(outcome) {
                    " when the guards fail"
                } else {
                    ""
                };
                let (so, body) = match callee {
                    Callee::Actor(..) => (", so the machine would wait for ever", ".."),
                    Callee::Tool { .. } => ("", "{}"),
                };
                self.report.hole(Loss::Target, name, format!(
                    "{what} from `{called}` is not handled{when}{so}\nhelp: add an arm with no guard: `{example} => {body}`",
                ));
                handled = false;
            }
        }
        handled
    }
}

/// What is wrong with a pattern that rustc would take for something else.
fn slip(pattern: &Pat) -> Option<String> {
    match pattern {
        Pat::Ident(bare) if bare.ident == "Ok" || bare.ident == "Err" => {
            Some(format!("expected `{0}(value)` or `{0}(_)`", bare.ident))
        }
        Pat::TupleStruct(call) if call.path.is_ident("unknown") => {
            Some("`unknown` is a macro\nhelp: write `unknown!()`".to_owned())
        }
        Pat::Macro(call) if call.mac.path.is_ident("unknown") && !call.mac.tokens.is_empty() => {
            Some("nothing is known of the outcome\nhelp: write `unknown!()`".to_owned())
        }
        Pat::Or(either) if either.cases.iter().any(patterns::is_unknown) => {
            Some("`unknown!()` has no value to match\nhelp: give it an arm of its own".to_owned())
        }
        _ => None,
    }
}

/// Whether a type is known not to be a `Result`, as an alias could be.
fn is_no_result(output: &Type) -> bool {
    const OTHERS: [&str; 10] = [
        "String", "Vec", "Option", "bool", "u8", "u32", "u64", "usize", "i32", "i64",
    ];
    match output {
        Type::Path(ty) => OTHERS
            .iter()
            .any(|name| attributes::ends_in(&ty.path, name)),
        other => matches!(other, Type::Tuple(_)),
    }
}

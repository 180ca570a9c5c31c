//! Resolves an arm's guard, reason and body, and adds it to the chart.

use agent_chart::{Arm, ArmId, Lint, ResultPattern, StateId, Trigger};
use proc_macro2::{Ident, TokenStream};

use super::model::{ArmCode, Code, Pattern};
use super::{Resolver, attributes, bodies, text};
use crate::parse::ArmSource;
use crate::report::Loss;

/// One alternative of an arm's pattern.
pub(super) struct Alternative {
    pub(super) trigger: Trigger,
    pub(super) pattern: Option<Pattern>,
    pub(super) place: TokenStream,
}

impl Resolver<'_> {
    /// Adds an arm to the chart, once for each alternative of its pattern.
    pub(super) fn arm(
        &mut self,
        state: StateId,
        source: ArmSource,
        alternatives: Vec<Alternative>,
    ) {
        self.require_bound_in_all(&alternatives);
        let resolved = self.arm_code(state, source, &alternatives);
        let copies = std::iter::repeat_n(resolved, alternatives.len());
        for ((arm, code), each) in copies.zip(alternatives) {
            self.add_arm(arm, code, each);
        }
    }

    /// All that the alternatives of an arm have in common.
    pub(super) fn arm_code(
        &mut self,
        state: StateId,
        mut source: ArmSource,
        alternatives: &[Alternative],
    ) -> (Arm, ArmCode) {
        attributes::admit(&mut source.attrs, &["reason", "allow"], self.report);
        let reason = attributes::take(&mut source.attrs, "reason").pop();
        let lifted = attributes::lifted(&mut source.attrs, self.report);
        let mut allow = Vec::from_iter(lifted.iter().map(|it| it.0));

        let guard: Option<TokenStream> = source.guard.map(|trees| trees.into_iter().collect());
        let patterns = || alternatives.iter().filter_map(|each| each.pattern.as_ref());
        let can_refuse = guard.is_some() || patterns().any(|it| it.refutable);
        let is_sent = alternatives.iter().all(|it| {
            matches!(it.trigger, Trigger::Event(_) | Trigger::Said)
                || it.trigger.offered_tool().is_some()
        });
        let is_result = alternatives.iter().any(|it| is_result(it.trigger));
        let mut code = ArmCode {
            allows: attributes::allows(&self.model.states[state].allows, &mut source.attrs),
            lifted,
            ..ArmCode::default()
        };
        if let Some(guard) = &guard {
            self.guard(guard.clone(), &payload(alternatives), is_result, &mut code);
        }
        match reason {
            Some(attr) if (can_refuse || alternatives.is_empty()) && is_sent => code.reason = self.reason(&attr),
            Some(attr) if alternatives.iter().any(|it| it.trigger.offered_tool().is_some()) => self.report.on(
                attr,
                "a reason tells the model why a guard refused its call, and this arm has no `if`\nhelp: to say why other states do not offer this tool, put it on their `match model!(..)`",
            ),
            Some(attr) => self.report.on(
                attr,
                "a reason tells the sender of an event why a guard refused it\nhelp: put it on an event's arm that has an `if`",
            ),
            None => {}
        }
        // An arm that panics names no state, and does not stay either.
        if !is_sent && bodies::ends_in_panic(&source.body) {
            allow.push(Lint::DeadEnd);
        }
        (code.body, code.target) = self.body(source.body);
        code.keep_needed_lets();
        self.reject_crossing(state, &mut code);
        let arm = Arm {
            state,
            guard: guard.map(text::expression),
            reason: code.reason.as_ref().map(|reason| reason.text.value()),
            target: code.target.as_ref().map(|target| target.state),
            raises: code.actions().flat_map(|it| it.raises.clone()).collect(),
            allow,
            ..Arm::default()
        };
        (arm, code)
    }

    pub(super) fn add_arm(&mut self, mut arm: Arm, mut code: ArmCode, each: Alternative) -> ArmId {
        let refutable = each.pattern.as_ref().is_some_and(|it| it.refutable);
        arm.pattern = refutable.then(|| text::expression(&each.place));
        (arm.trigger, code.pattern, code.place) = (each.trigger, each.pattern, each.place);
        if code.pattern.as_ref().is_some_and(|it| it.tokens.is_none()) {
            code.forget_payload();
        }
        let (id, chart) = (self.model.arms.len(), &mut self.model.chart);
        chart.arms.push(arm);
        let mut written = std::mem::take(&mut chart.allows);
        attributes::note_allows(&code.lifted, || chart.arm_name(id), &mut written);
        chart.allows = written;
        self.model.arms.push(code);
        id
    }

    pub(super) fn require_bound_in_all(&mut self, alternatives: &[Alternative]) {
        let payload = payload(alternatives);
        for each in alternatives.iter().filter(|_| alternatives.len() > 1) {
            let bound = each.pattern.as_ref().map_or(&[][..], |it| &it.bindings);
            if let Some(name) = payload.iter().find(|name| !bound.contains(name)) {
                return self.report.on(&each.place, format!(
                    "this does not bind `{name}`, and another pattern of the arm does\nhelp: give it an arm of its own",
                ));
            }
        }
    }

    fn reject_crossing(&mut self, state: StateId, code: &mut ArmCode) {
        let chart = &self.model.chart;
        let Some(target) = code
            .target
            .take_if(|it| chart.are_orthogonal(state, it.state))
        else {
            return;
        };
        let name = |state: StateId| &chart.states[state].name;
        self.report.lose(Loss::Target);
        self.report.at(target.span, format!(
            "`{}` is in another region of `{}` than `{}`, and regions move by themselves\nhelp: `raise!` an event here, and take it in the other region",
            name(target.state),
            name(chart.common_ancestor(state, target.state)),
            name(state),
        ));
    }
}

/// Whether the trigger always comes with its value, and is offered to nobody beforehand.
pub(crate) fn is_result(trigger: Trigger) -> bool {
    match trigger {
        Trigger::Actor(_, outcome) => outcome != ResultPattern::Unknown,
        other => matches!(
            other,
            Trigger::Returned(..) | Trigger::Said | Trigger::Failed
        ),
    }
}

fn payload(alternatives: &[Alternative]) -> Vec<Ident> {
    let patterns = alternatives.iter().filter_map(|each| each.pattern.as_ref());
    patterns.flat_map(|it| it.bindings.clone()).collect()
}

impl ArmCode {
    /// Drops the code that may use bindings whose pattern was wrong.
    fn forget_payload(&mut self) {
        (self.pattern, self.guard, self.reason) = (None, None, None);
        (self.body, self.lets) = Default::default();
        let data = self.target.iter_mut().flat_map(|target| &mut target.data);
        data.for_each(|(_, value)| *value = Code::stub());
    }

    /// A guard's `let`s are evaluated again only if the arm uses what they bind.
    fn keep_needed_lets(&mut self) {
        let lets = std::mem::take(&mut self.lets);
        let mut bound = lets.iter().flat_map(|it| &it.bindings);
        if bound.any(|name| self.actions().any(|code| code.mentions(name))) {
            self.lets = lets;
        }
    }
}

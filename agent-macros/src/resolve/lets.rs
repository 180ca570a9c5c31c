//! Checks that what an `if let` guard bound is still there when its arm's body runs.
//!
//! The body gets the bindings by matching again, since they may borrow from the machine. Between
//! the guard and the body, `exit` hooks run, and the arms of other regions.

use std::collections::BTreeSet;

use agent_chart::{ArmId, Scope};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::Resolver;
use super::model::Code;
use crate::parse::is_punct;

/// Stands for all of the context, as when it is passed on or a method of it is called.
const WHOLE: &str = "ctx";

impl Resolver<'_> {
    pub(super) fn check_lets(&mut self) {
        let mut reported = BTreeSet::new();
        for arm in 0..self.model.arms.len() {
            let found = (self.model.arms[arm].lets.iter())
                .find_map(|each| Some((each, self.earlier_use(arm, &each.value)?)));
            if let Some((each, (place, user))) = found
                && reported.insert(format!("{:?}", each.keyword.span))
            {
                self.report.on(each.keyword, format!(
                    "this binds from `{place}`, which {user} may change before the arm's body runs\nhelp: test with `matches!(..)` or `.is_some()`, and take the value in the body"
                ));
            }
        }
    }

    /// A place that `value` reads, and who else names it before the body of `arm` runs.
    fn earlier_use(&self, arm: ArmId, value: &Code) -> Option<(String, String)> {
        let (model, chart) = (&self.model, &self.model.chart);
        let ours = &chart.arms[arm];
        let mut read = context_fields(&value.tokens);
        let data = chart
            .lineage(ours.state)
            .flat_map(|at| &model.states[at].fields);
        read.extend(
            data.filter(|it| value.mentions(&it.name))
                .map(|it| it.name.to_string()),
        );
        let clash = |code: &Code| {
            let named = context_fields(&code.tokens);
            let overlaps = |place: &&String| match place.strip_prefix(WHOLE) {
                Some("") => !named.is_empty(),
                Some(field) if field.starts_with('.') => {
                    named.contains(WHOLE) || named.contains(*place)
                }
                _ => code.names.contains(*place),
            };
            read.iter().find(overlaps).cloned()
        };
        let beside = (0..chart.arms.len()).filter(|&other| {
            let other = &chart.arms[other];
            other.trigger == ours.trigger && chart.are_orthogonal(ours.state, other.state)
        });
        let leaves = |arm: ArmId, state| {
            let (source, target) = (chart.arms[arm].state, chart.arms[arm].target);
            let is_inside = target.is_some_and(|target| match chart.scope(source, target) {
                Scope::Inside(kept) => kept != state && chart.contains(kept, state),
                Scope::Region(region) => chart.contains(region, state),
            });
            let is_related = chart.contains(state, source) || chart.contains(source, state);
            is_inside && (is_related || chart.are_orthogonal(source, state))
        };
        let exit = model.states.iter().enumerate().find_map(|(id, state)| {
            let exit = state.exit.as_ref()?;
            let is_left = leaves(arm, id) || beside.clone().any(|other| leaves(other, id));
            Some((
                clash(exit).filter(|_| is_left)?,
                format!("the `exit` of `{}`", state.name),
            ))
        });
        exit.or_else(|| {
            beside.clone().find_map(|other| {
                let place = model.arms[other].actions().find_map(clash)?;
                Some((place, format!("the arm `{}`", chart.arm_name(other))))
            })
        })
    }
}

/// Each `ctx.field` in `tokens`, or [`WHOLE`].
fn context_fields(tokens: &TokenStream) -> BTreeSet<String> {
    let trees = Vec::from_iter(tokens.clone());
    let mut found = BTreeSet::new();
    for at in 0..trees.len() {
        match &trees[at..] {
            [TokenTree::Group(group), ..] => found.extend(context_fields(&group.stream())),
            [TokenTree::Ident(root), rest @ ..] if root == WHOLE => {
                let is_call = matches!(rest.get(2), Some(TokenTree::Group(it)) if it.delimiter() == Delimiter::Parenthesis);
                found.insert(match rest {
                    [dot, field, ..] if is_punct(dot, '.') && !is_call => {
                        format!("{WHOLE}.{field}")
                    }
                    _ => WHOLE.to_owned(),
                });
            }
            _ => {}
        }
    }
    found
}

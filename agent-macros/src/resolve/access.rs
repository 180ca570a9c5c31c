//! Tells the proofs what each piece of code may change and read, and reports code in a quarantine
//! that plainly changes what is outside. rustc refuses the rest, since that is bound immutably there.

use agent_chart::{Access, StateId};
use proc_macro2::Ident;
use quote::ToTokens;
use syn::ext::IdentExt;

use super::model::{Code, Model, StateValue, WaitCode};
use super::uses::{Manner, Use, Uses};
use super::{Resolver, misuse};

const CONTEXT: &str = "ctx";
/// The methods that add to a conversation, and give nothing of it.
const APPENDS: [&str; 3] = ["push", "report", "extend"];

impl Model {
    /// The code that runs when `state` is entered, other than its defaults.
    pub(crate) fn entry_code(&self, state: StateId) -> impl Iterator<Item = &Code> {
        let waits = self.waits[self.chart.waits_of(state)].iter();
        let started = waits.flat_map(|wait| match wait {
            WaitCode::Actor { arguments, .. } => arguments.as_deref().unwrap_or_default(),
            WaitCode::Timer(duration) => std::slice::from_ref(duration),
            WaitCode::Model(_) => &[],
        });
        self.states[state].entry.iter().chain(started)
    }

    /// The state that declares the data `name`, as `state` sees it.
    fn owner_of(&self, state: StateId, name: &str) -> Option<StateId> {
        let declares = |&at: &StateId| {
            self.chart.states[at]
                .fields
                .iter()
                .any(|it| it.name == name)
        };
        self.chart.lineage(state).find(declares)
    }

    /// The path of each conversation that a `model!` names.
    fn conversations(&self) -> Vec<Vec<String>> {
        let places = self.waits.iter().filter_map(|wait| match wait {
            WaitCode::Model(agent) => agent.conversation.as_ref(),
            _ => None,
        });
        let mut paths = Vec::from_iter(places.map(|place| {
            let fields = place
                .fields
                .iter()
                .map(|it| it.to_token_stream().to_string());
            let path = [place.root.to_string()].into_iter().chain(fields);
            Vec::from_iter(path.map(|it| it.replace("r#", "")))
        }));
        paths.sort();
        paths.dedup();
        paths
    }

    fn access<'c>(
        &self,
        state: StateId,
        codes: impl IntoIterator<Item = &'c Code>,
        conversations: &[Vec<String>],
    ) -> Access {
        let mut access = Access::default();
        let is_ours = |name: &String| name == CONTEXT || self.owner_of(state, name).is_some();
        let codes = codes
            .into_iter()
            .filter(|code| code.names.iter().any(is_ours));
        let uses = codes.flat_map(|code| Uses::of(&code.tokens).all);
        for each in uses.filter(|it| is_ours(&it.path[0])) {
            // Data of this name in another state may be no conversation.
            let is_named = |path: &&Vec<String>| {
                let owner = self.owner_of(state, &path[0]).unwrap_or(agent_chart::ROOT);
                path.starts_with(&each.path)
                    && self.chart.agents().any(|(_, it)| {
                        it.owner == owner
                            && it
                                .conversation
                                .as_ref()
                                .is_some_and(|it| it.replace("r#", "") == path.join("."))
                    })
            };
            let held = conversations.iter().find(is_named);
            let is_conversation = held == Some(&each.path);
            let only_writes =
                each.manner == Manner::Replaces || (is_conversation && appends(&each));
            if let Some(path) = held.filter(|_| !only_writes) {
                access.reads = Some(path.join("."));
            }
            let depth = if each.path[0] == CONTEXT { 2 } else { 1 };
            let place = each.path[..depth.min(each.path.len())].join(".");
            if each.may_change() && !is_conversation && !access.changes.contains(&place) {
                access.changes.push(place);
            }
        }
        access
    }
}

/// The conversation that is in a tool's `#[state]` value, if one is.
fn held(value: &StateValue, conversations: &[Vec<String>]) -> Option<String> {
    let context = (!value.is_data).then(|| CONTEXT.to_owned());
    let place = Vec::from_iter(context.into_iter().chain([value.name.unraw().to_string()]));
    let found = conversations.iter().find(|path| path.starts_with(&place));
    found.map(|path| path.join("."))
}

fn appends(each: &Use) -> bool {
    matches!(&each.manner, Manner::Calls(method) if APPENDS.contains(&method.as_str()))
}

impl Resolver<'_> {
    pub(super) fn find_accesses(&mut self) {
        let (model, chart) = (&self.model, &self.model.chart);
        let has_proofs = chart.states.iter().any(|it| !it.only_after.is_empty());
        if !has_proofs && !chart.events.iter().any(|it| it.seen) {
            return;
        }
        let conversations = model.conversations();
        let states = Vec::from_iter(model.states.iter().enumerate().map(|(id, state)| {
            let defaults = state.fields.iter().flat_map(|it| &it.default);
            let history = state.default.iter().flat_map(|it| &it.data).map(|it| &it.1);
            let entry = model.entry_code(id).chain(defaults).chain(history);
            (
                model.access(id, entry, &conversations),
                model.access(id, &state.exit, &conversations),
            )
        }));
        let arms = Vec::from_iter(chart.arms.iter().zip(&model.arms).map(|(arm, code)| {
            let binds = code
                .pattern
                .as_ref()
                .is_some_and(|it| !it.bindings.is_empty());
            let mut access = model.access(arm.state, code.actions(), &conversations);
            // A guard changes nothing, but what it reads chooses the arm.
            let guards = code.precondition.iter().chain(&code.guard);
            let in_guard = || model.access(arm.state, guards, &conversations).reads;
            let given = || {
                code.state_values
                    .iter()
                    .find_map(|it| held(it, &conversations))
            };
            access.reads = access.reads.or_else(in_guard).or_else(given);
            (binds, access)
        }));
        let chart = &mut self.model.chart;
        for (state, access) in chart.states.iter_mut().zip(states) {
            (state.entry, state.exit) = access;
        }
        for (arm, access) in chart.arms.iter_mut().zip(arms) {
            (arm.binds, arm.access) = access;
        }
    }

    pub(super) fn check_quarantines(&mut self) {
        let (model, chart) = (&self.model, &self.model.chart);
        let mut reported = Vec::new();
        for state in 1..chart.states.len() {
            let Some(quarantine) = chart.quarantine_of(state) else {
                continue;
            };
            let hooks = model.entry_code(state).chain(&model.states[state].exit);
            let arms = model.arms[chart.arms_of(state)].iter().flat_map(|arm| {
                let bound = arm.pattern.iter().flat_map(|it| &it.bindings);
                let bound =
                    Vec::from_iter(bound.chain(arm.lets.iter().flat_map(|it| &it.bindings)));
                arm.actions().map(move |code| (code, bound.clone()))
            });
            for (code, bound) in hooks.map(|code| (code, Vec::<&Ident>::new())).chain(arms) {
                let uses = Uses::of(&code.tokens);
                let is_outside = |name: &String| {
                    let owner = model.owner_of(state, name);
                    (name == CONTEXT || owner.is_some_and(|it| !chart.contains(quarantine, it)))
                        && !uses.locals.contains(name)
                        && bound.iter().all(|it| it.unraw() != name)
                };
                for each in uses.all.iter().filter(|it| is_outside(&it.path[0])) {
                    let is_sure = match &each.manner {
                        Manner::Calls(method) => {
                            misuse::MUTATORS.contains(&method.as_str()) || appends(each)
                        }
                        manner => matches!(manner, Manner::Replaces | Manner::Changes),
                    };
                    // The alternatives of one arm share its tokens.
                    let at = format!("{:?}", each.span);
                    if is_sure && !reported.contains(&at) {
                        reported.push(at);
                        let (place, name) = (each.path.join("."), &chart.states[quarantine].name);
                        self.report.at(each.span, format!(
                            "`{place}` is outside the quarantine `{name}`, so changing it could carry untrusted text out\n\
                             help: keep the value in the data of `{name}`, or pass a closed value to the next state and make the change there"
                        ));
                    }
                }
            }
        }
        self.model.has_reported_leaks = !reported.is_empty();
    }
}

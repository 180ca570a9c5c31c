//! The marks that the proofs go by: `#[only_after]`, `#[untrusted]` and the like on actors and tools.

use agent_chart::EventId;
use proc_macro2::Ident;
use syn::Attribute;

use super::{Resolver, attributes};
use crate::report::{Loss, Report};

/// What sort of method is marked.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    Actor,
    Tool,
    Group,
}

#[derive(Default)]
pub(super) struct Marks {
    pub(super) only_after: Vec<Ident>,
    pub(super) untrusted: bool,
    pub(super) read_only: bool,
    pub(super) idempotent: bool,
}

impl Marks {
    /// Takes them off a method. One in the wrong place is reported, and counts as it was meant.
    pub(super) fn take(attrs: &mut Vec<Attribute>, method: Method, report: &mut Report) -> Self {
        let only_after = only_after(attrs, report);
        let untrusted = attributes::flag(attrs, "untrusted", report).is_some();
        let trusted = attributes::flag(attrs, "trusted", report);
        match &trusted {
            Some(attr) if method != Method::Group => report.on(
                attr,
                "only a `#[tools]` group is untrusted without a mark\nhelp: remove this",
            ),
            Some(attr) if untrusted => report.on(
                attr,
                "this group is marked `#[untrusted]` too\nhelp: remove this, unless no attacker can write what its tools say",
            ),
            _ => {}
        }
        let [read_only, idempotent] = ["read_only", "idempotent"].map(|name| {
            let attr = attributes::flag(attrs, name, report);
            let marker = if method == Method::Group {
                "tools"
            } else {
                "tool"
            };
            if let Some(attr) = attr.as_ref().filter(|_| method != Method::Actor) {
                let help = format!("help: write `#[{marker}({name})]`");
                report.on(attr, format!("on a tool, `{name}` is an option\n{help}"));
            }
            attr.is_some()
        });
        Marks {
            only_after,
            untrusted: untrusted || (method == Method::Group && trusted.is_none()),
            read_only,
            idempotent,
        }
    }
}

/// Takes `#[only_after(..)]` off, and gives the names in it.
pub(super) fn only_after(attrs: &mut Vec<Attribute>, report: &mut Report) -> Vec<Ident> {
    let before = report.count();
    let names = attributes::words(attrs, "only_after", "Approve", report);
    if report.count() > before {
        report.lose(Loss::Approval);
    }
    names
}

impl Resolver<'_> {
    /// The events that `names` stand for. Those that stand for none are reported and removed.
    pub(super) fn approvals(&mut self, names: &mut Vec<Ident>) -> Vec<EventId> {
        let (mut events, count) = (Vec::new(), names.len());
        names.retain(|name| self.event_id(name).map(|id| events.push(id)).is_some());
        if names.len() < count {
            self.report.lose(Loss::Approval);
        }
        events
    }

    /// Puts the `#[only_after]` of each actor and tool in the chart.
    pub(super) fn guard_methods(&mut self, actors: Vec<Vec<Ident>>, tools: Vec<Vec<Ident>>) {
        for (id, mut names) in actors.into_iter().enumerate() {
            self.model.chart.actors[id].only_after = self.approvals(&mut names);
        }
        for (id, mut names) in tools.into_iter().enumerate() {
            self.model.chart.tools[id].only_after = self.approvals(&mut names);
        }
    }
}

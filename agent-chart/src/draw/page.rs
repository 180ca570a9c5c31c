//! A machine's page: its diagram, states, transitions, tools and proofs, in Markdown.

use serde_json::Value;

use super::labels::{is_host, trigger};
use super::markup::{code, linked_type, prose};
use crate::{Chart, Event, EventId, Field, Kind, Lint, ROOT, StateId, Trigger, WaitKind};

/// The Markdown that `machine!` adds to the docs of a context struct: the diagram as inline SVG,
/// and the tables with intra-doc links on their types.
pub fn rustdoc(chart: &Chart) -> String {
    let page = Page {
        chart,
        heading: "#",
        ty: linked_type,
    };
    let svg = chart.to_svg();
    // Rustdoc leaves a link as it is written if the type has no page, as under `--no-deps`.
    let unlinked =
        r#"<style>a[href^="type@"]{color:inherit!important;pointer-events:none}</style>"#;
    let diagram = format!("<div style=\"overflow-x:auto\">{unlinked}\n{svg}\n</div>");
    let key = "In the diagram, blue events are those that a model may send and orange ones are the host's alone. \
               A dashed line is a timer, a dashed box a parallel region, and a double border a terminal state.";
    // The first paragraph is the item's summary, which a heading would spoil.
    let intro = match &chart.states[ROOT].doc[..] {
        "" => "The context of a state machine.",
        _ => "",
    };
    format!(
        "\n\n{intro}\n\n# Diagram\n\n{diagram}\n\n{key}\n\n{}",
        page.body(&[])
    )
}

impl Chart {
    /// A Markdown page with the diagram in Mermaid, the states, the transitions, the tools and
    /// what was proved. `schemas` gives the JSON Schemas to print with the events' tools.
    pub fn to_markdown(&self, schemas: &[(EventId, &Value)]) -> String {
        let page = Page {
            chart: self,
            heading: "##",
            ty: code,
        };
        let mut blocks = vec![format!("# {}", prose(&self.name))];
        blocks.push(prose(&self.states[ROOT].doc));
        blocks.push(format!("```mermaid\n{}```", self.to_mermaid()));
        blocks.push(page.body(schemas));
        join(blocks) + "\n"
    }
}

struct Page<'a> {
    chart: &'a Chart,
    heading: &'static str,
    /// Writes a Rust type.
    ty: fn(&str) -> String,
}

fn join(mut blocks: Vec<String>) -> String {
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

/// A table without the columns that no row fills, or nothing if it has no rows.
fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.collect();
    let used: Vec<_> = (0..N)
        .filter(|&it| rows.iter().any(|row| !row[it].is_empty()))
        .collect();
    if used.is_empty() {
        return String::new();
    }
    let top = [head.map(str::to_owned), [(); N].map(|()| "---".to_owned())];
    let lines = top.iter().chain(&rows).map(|row| {
        let cells: Vec<_> = used.iter().map(|&column| &row[column][..]).collect();
        format!("| {} |", cells.join(" | "))
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn commas(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

impl Page<'_> {
    fn body(&self, schemas: &[(EventId, &Value)]) -> String {
        let events = |host: bool| {
            let events = self.chart.events.iter().enumerate();
            let events = events.filter(|(_, event)| event.host == host);
            let schema = |id| schemas.iter().find(|it| it.0 == id).map(|it| it.1);
            join(
                events
                    .map(|(id, event)| self.event(event, schema(id)))
                    .collect(),
            )
        };
        let sections = [
            ("States", self.states()),
            ("Transitions", self.transitions()),
            ("Tools", events(false)),
            ("Host events", events(true)),
            ("Actors", self.actors()),
            ("What was proved", self.proofs()),
        ];
        let sections = sections.into_iter().filter(|it| !it.1.is_empty());
        join(
            sections
                .map(|(title, text)| format!("{} {title}\n\n{text}", self.heading))
                .collect(),
        )
    }

    fn name(&self, state: StateId) -> String {
        code(&self.chart.states[state].name)
    }

    fn fields(&self, fields: &[Field]) -> String {
        commas(
            fields
                .iter()
                .map(|it| format!("{}: {}", code(&it.name), (self.ty)(&it.ty))),
        )
    }

    fn states(&self) -> String {
        let chart = self.chart;
        let rows = chart.states.iter().enumerate().skip(1).map(|(id, state)| {
            let parent = &chart.states[state.parent];
            let kinds = [
                (parent.initial == Some(id), "initial"),
                (
                    parent.kind == Kind::Parallel && !state.kind.is_history(),
                    "region",
                ),
                (state.kind == Kind::Parallel, "parallel"),
                (state.kind == Kind::Terminal, "terminal"),
                (state.kind == Kind::History, "history"),
                (state.kind == Kind::DeepHistory, "deep history"),
            ];
            [
                self.name(id),
                if state.parent == ROOT {
                    String::new()
                } else {
                    self.name(state.parent)
                },
                commas(kinds.iter().filter(|it| it.0).map(|it| it.1.to_owned())),
                self.fields(&state.fields),
                commas(state.tags.iter().map(|tag| code(tag))),
                prose(&state.doc),
            ]
        });
        table(
            ["State", "Inside", "Kind", "Data", "Tags", "Description"],
            rows,
        )
    }

    fn transitions(&self) -> String {
        let chart = self.chart;
        let rows = chart.arms.iter().map(|arm| {
            let pattern = |name: String| code(arm.pattern.as_ref().unwrap_or(&name));
            let on = match arm.trigger {
                Trigger::Event(event) => {
                    let host = if is_host(chart, arm) { " (host)" } else { "" };
                    pattern(chart.events[event].name.clone()) + host
                }
                Trigger::Always => "at once".to_owned(),
                Trigger::Actor(wait, _) if arm.pattern.is_some() => {
                    format!(
                        "{}: {}",
                        code(chart.wait_name(wait)),
                        pattern(String::new())
                    )
                }
                Trigger::Actor(..) => code(&chart.trigger_name(arm.trigger)),
                _ => code(&trigger(chart, arm)),
            };
            [
                self.name(arm.state),
                on,
                arm.guard.as_deref().map(code).unwrap_or_default(),
                arm.target.map_or("stays".to_owned(), |it| self.name(it)),
                commas(arm.raises.iter().map(|&it| code(&chart.events[it].name))),
                arm.reason.as_deref().map(prose).unwrap_or_default(),
            ]
        });
        table(
            [
                "State",
                "On",
                "Guard",
                "Target",
                "Raises",
                "Reason if refused",
            ],
            rows,
        )
    }

    fn event(&self, event: &Event, schema: Option<&Value>) -> String {
        let name = match event.host {
            true => event.type_name.clone(),
            false => format!("send_event_{}", event.type_name),
        };
        let fields = event.fields.iter();
        let fields = fields.map(|it| [code(&it.name), (self.ty)(&it.ty), prose(&it.doc)]);
        join(vec![
            format!("{}# {}", self.heading, code(&name)),
            prose(&event.doc),
            table(["Field", "Type", "Description"], fields),
            // JSON has no line that starts with a backtick, so nothing in it can end the block.
            schema
                .map(|it| format!("```json\n{it:#}\n```"))
                .unwrap_or_default(),
        ])
    }

    fn actors(&self) -> String {
        let chart = self.chart;
        let rows = chart.actors.iter().enumerate().map(|(id, actor)| {
            let calls = chart
                .waits
                .iter()
                .filter(|it| it.kind == WaitKind::Actor(id));
            [
                code(&actor.name),
                commas(calls.map(|wait| self.name(wait.state))),
                self.fields(&actor.fields),
                (self.ty)(&actor.output),
                prose(&actor.doc),
            ]
        });
        table(
            ["Actor", "Called in", "Arguments", "Result", "Description"],
            rows,
        )
    }

    /// The names of all that lift `lint`, the machine's first.
    fn exceptions(&self, lint: Lint) -> Vec<String> {
        let chart = self.chart;
        let states = chart.states.iter().map(|it| (&it.allow, it.name.clone()));
        let events = chart.events.iter().map(|it| (&it.allow, it.name.clone()));
        let actors = chart.actors.iter().map(|it| (&it.allow, it.name.clone()));
        let arms = chart.arms.iter().enumerate();
        let arms = arms.map(|(id, arm)| (&arm.allow, chart.arm_name(id)));
        let all = states.chain(events).chain(actors).chain(arms);
        all.filter(|it| it.0.contains(&lint))
            .map(|it| code(&it.1))
            .collect()
    }

    fn proofs(&self) -> String {
        let chart = self.chart;
        let mut lines = Vec::new();
        let loopholes = commas(self.exceptions(Lint::ModelAfterApproval));
        for (id, state) in chart.states.iter().enumerate() {
            for event in state.only_after.iter().map(|&event| &chart.events[event]) {
                let (state, name) = (self.name(id), code(&event.name));
                let mut line = format!("- Every entry into {state} needs a new {name}.");
                if event.host {
                    line += &format!(
                        " Only the host can send that, so no model can reach {state} by itself."
                    );
                }
                line += &match &loopholes[..] {
                    "" => format!(" No model can send an event from then until {state} is left."),
                    _ => {
                        format!(" That no model sends an event after it is waived for {loopholes}.")
                    }
                };
                lines.push(line + " This is about the order of events in runs from the start, and not their payloads.");
            }
        }
        let (mut clean, mut waived) = (Vec::new(), Vec::new());
        for (lint, _) in Lint::ALL {
            let exceptions = commas(self.exceptions(lint));
            let fault = match lint {
                Lint::UnreachableState => "unreachable state",
                Lint::DeadEnd => "dead end",
                Lint::CannotFinish => "state that cannot lead to an end",
                Lint::UnusedEvent => "unused event",
                Lint::UnusedActor => "unused actor",
                Lint::NeverDone => "impossible completion",
                Lint::HiddenArm => "hidden arm",
                Lint::EventlessCycle => "endless eventless cycle",
                Lint::ModelAfterApproval => continue,
            };
            let mut top = chart.substates(ROOT);
            if !exceptions.is_empty() {
                waived.push(format!("- `{}` is allowed on {exceptions}.", lint.name()));
            } else if lint != Lint::CannotFinish
                || top.any(|it| chart.states[it].kind == Kind::Terminal)
            {
                clean.push(format!("no {fault}"));
            }
        }
        if !clean.is_empty() {
            lines.push(format!(
                "- Taking each guard as possibly true and possibly false, the compiler found {}.",
                commas(clean)
            ));
        }
        lines.extend(waived);
        lines.join("\n")
    }
}

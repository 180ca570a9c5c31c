//! A machine's page: its diagram, states, transitions, tools and proofs, in Markdown.

use serde_json::Value;

use super::markup::{code, linked_type, prose};
use super::words::{is_host, trigger};
use crate::{Chart, EventId, Field, Kind, ROOT, StateId, ToolId, Trigger, WaitKind};

/// The Markdown that `machine!` adds to the docs of a context struct: the diagram as inline SVG,
/// and the tables with intra-doc links on their types.
pub fn rustdoc(chart: &Chart) -> String {
    let page = Page {
        chart,
        heading: "#",
        ty: linked_type,
    };
    // Rustdoc leaves a link as it is written if the type has no page, as under `--no-deps`.
    let unlinked =
        r#"<style>a[href^="type@"]{color:inherit!important;pointer-events:none}</style>"#;
    // The first paragraph is the item's summary, which a heading would spoil.
    let intro = match &chart.states[ROOT].doc[..] {
        "" => "The context of a state machine.",
        _ => "",
    };
    let (diagram, body) = (diagram(chart), page.body(&[], &[]));
    format!("\n\n{intro}\n\n# Diagram\n\n{diagram}\n\n{unlinked}\n\n{body}")
}

#[cfg(feature = "svg")]
fn diagram(chart: &Chart) -> String {
    let key = "In the diagram, blue events are those that a model may send and orange ones are the host's alone. \
               A dashed line is a timer, a dashed box a parallel region, and a double border a terminal state. \
               Red marks where untrusted text can be.";
    let svg = chart.to_svg();
    format!("<div style=\"overflow-x:auto\">\n{svg}\n</div>\n\n{key}")
}

#[cfg(not(feature = "svg"))]
fn diagram(_: &Chart) -> String {
    "Turn on the feature `svg` of `agent-core` to see the machine drawn here.".to_owned()
}

impl Chart {
    /// A Markdown page with the diagram in Mermaid, the states, the transitions, the tools and
    /// what was proved. `schemas` gives the JSON Schemas to print with the events' tools.
    pub fn to_markdown(&self, schemas: &[(EventId, &Value)]) -> String {
        self.to_markdown_with(schemas, &[])
    }

    /// The same, with the name and the schema by which a model knows each of the declared tools.
    #[doc(hidden)]
    pub fn to_markdown_with(
        &self,
        schemas: &[(EventId, &Value)],
        tools: &[(ToolId, &str, &Value)],
    ) -> String {
        let page = Page {
            chart: self,
            heading: "##",
            ty: code,
        };
        let mut blocks = vec![format!("# {}", prose(&self.name))];
        blocks.push(prose(&self.states[ROOT].doc));
        blocks.push(format!("```mermaid\n{}```", self.to_mermaid()));
        blocks.push(page.body(schemas, tools));
        join(blocks) + "\n"
    }
}

pub(super) struct Page<'a> {
    pub chart: &'a Chart,
    heading: &'static str,
    /// Writes a Rust type.
    ty: fn(&str) -> String,
}

fn join(mut blocks: Vec<String>) -> String {
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

/// A table without the columns that no row fills, or nothing if it has no rows.
pub(super) fn table<const N: usize>(
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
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

pub(super) fn commas(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

pub(super) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

impl Page<'_> {
    fn body(&self, schemas: &[(EventId, &Value)], tools: &[(ToolId, &str, &Value)]) -> String {
        let events = |host: bool| {
            let events = self.chart.events.iter().enumerate();
            let events = events.filter(|(_, event)| event.host == host);
            let schema = |id| schemas.iter().find(|it| it.0 == id).map(|it| it.1);
            let prefix = if host { "" } else { "send_event_" };
            let entries = events.map(|(id, event)| {
                let name = format!("{prefix}{}", event.type_name);
                self.entry((&name, &event.doc), &event.fields, schema(id))
            });
            join(entries.collect())
        };
        let declared = self.chart.tools.iter().enumerate().map(|(id, tool)| {
            let sent = tools.iter().find(|it| it.0 == id);
            let name = sent.map_or(&*tool.name, |it| it.1);
            let entry = self.entry((name, &tool.doc), &tool.fields, sent.map(|it| it.2));
            let result = (self.ty)(&tool.output);
            let rest = match &self.fields(&tool.state)[..] {
                _ if tool.group => "These tools are known only at run time.".to_owned(),
                "" => format!("It returns {result}."),
                given => format!("The machine gives it {given}. It returns {result}."),
            };
            join(vec![entry, rest])
        });
        let sections = [
            ("States", self.states()),
            ("Transitions", self.transitions()),
            ("Models", self.models()),
            ("Tools", join(declared.chain([events(false)]).collect())),
            ("Host events", events(true)),
            ("Actors", self.actors()),
            ("What can be called", self.calls()),
            ("What was proved", self.proofs()),
        ];
        let sections = sections.into_iter().filter(|it| !it.1.is_empty());
        join(
            sections
                .map(|(title, text)| format!("{} {title}\n\n{text}", self.heading))
                .collect(),
        )
    }

    pub(super) fn name(&self, state: StateId) -> String {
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
                (state.quarantine, "quarantine"),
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
                Trigger::Tool(tool) | Trigger::SharedTool(tool) => {
                    pattern(chart.tools[tool].name.clone())
                }
                Trigger::Actor(..) => code(&chart.trigger_name(arm.trigger)),
                _ => code(&trigger(chart, arm)),
            };
            [
                self.name(arm.state),
                on,
                arm.guard.as_deref().map(code).unwrap_or_default(),
                match (arm.trigger.offered_tool(), arm.target) {
                    (Some(_), _) => "runs the tool".to_owned(),
                    (None, target) => target.map_or("stays".to_owned(), |it| self.name(it)),
                },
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

    fn models(&self) -> String {
        let chart = self.chart;
        let rows = chart.agents().map(|(state, agent)| {
            let tools = chart
                .offers(state)
                .map(|(_, tool)| code(&chart.tools[tool].name));
            let arms = chart
                .in_sight_of_model(state)
                .flat_map(|at| chart.arms_of(at));
            let events = arms.filter_map(|arm| match chart.arms[arm].trigger {
                Trigger::Event(event) if !chart.events[event].host => {
                    Some(code(&chart.events[event].name))
                }
                _ => None,
            });
            [
                self.name(state),
                agent
                    .conversation
                    .as_deref()
                    .map_or("its own".to_owned(), code),
                agent.using.as_deref().map(code).unwrap_or_default(),
                prose(&agent.instructions),
                commas(distinct(tools)),
                commas(distinct(events)),
            ]
        });
        table(
            [
                "State",
                "Conversation",
                "Model",
                "Instructions",
                "Tools",
                "Events",
            ],
            rows,
        )
    }

    /// An event or a tool, under a heading of its own.
    fn entry(&self, (name, doc): (&str, &str), fields: &[Field], schema: Option<&Value>) -> String {
        let fields = fields.iter();
        let fields = fields.map(|it| [code(&it.name), (self.ty)(&it.ty), prose(&it.doc)]);
        join(vec![
            format!("{}# {}", self.heading, code(name)),
            prose(doc),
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
}

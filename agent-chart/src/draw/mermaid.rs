//! The diagram as Mermaid source.

use std::collections::BTreeMap;

use super::markup::mermaid;
use super::words::{condition, details, title};
use crate::check::Exposure;
use crate::{Chart, Kind, ROOT, StateId};

impl Chart {
    /// The diagram as a Mermaid `stateDiagram-v2`, which GitHub and many editors draw.
    pub fn to_mermaid(&self) -> String {
        let mut lines = vec!["stateDiagram-v2".to_owned()];
        declare_inside(self, &Exposure::of(self), ROOT, 1, &mut lines);
        // Mermaid moves a state into any block that mentions it, so arms come after all blocks.
        for (id, state) in self.states.iter().enumerate() {
            if let Some(default) = state.initial.filter(|_| state.kind.is_history()) {
                lines.push(format!("    s{id} --> s{default}: default"));
            }
        }
        // It also draws only one loop on a state, so arms with the same ends share a line.
        let mut labels: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for arm in &self.arms {
            let stays = match (arm.trigger.offered_tool(), arm.target) {
                (Some(_), _) => "(tool) ",
                (None, None) => "(stay) ",
                (None, Some(_)) => "",
            };
            let label = mermaid(&format!("{stays}{}", condition(self, arm)));
            let ends = (arm.state, arm.target.unwrap_or(arm.state));
            labels.entry(ends).or_default().push(label);
        }
        for ((source, target), labels) in labels {
            let label = labels.join("<br>");
            let colon = if label.is_empty() { "" } else { ": " };
            lines.push(format!("    s{source} --> s{target}{colon}{label}"));
        }
        lines.join("\n") + "\n"
    }
}

fn declare_inside(
    chart: &Chart,
    exposure: &Exposure,
    parent: StateId,
    depth: usize,
    lines: &mut Vec<String>,
) {
    let indent = "    ".repeat(depth);
    let holder = &chart.states[parent];
    for (index, &id) in holder.children.iter().enumerate() {
        let state = &chart.states[id];
        if holder.kind == Kind::Parallel && index > 0 {
            lines.push(format!("{indent}--"));
        }
        let details = details(chart, exposure, id)
            .into_iter()
            .map(|it| mermaid(&it.0));
        let label: Vec<_> = [mermaid(&title(chart, id))]
            .into_iter()
            .chain(details)
            .collect();
        if state.children.is_empty() {
            lines.push(format!("{indent}state \"{}\" as s{id}", label.join("<br>")));
        } else {
            // Mermaid leaves room for one line above a state's children.
            lines.push(format!(
                "{indent}state \"{}\" as s{id} {{",
                label.join(", ")
            ));
            declare_inside(chart, exposure, id, depth + 1, lines);
            lines.push(format!("{indent}}}"));
        }
        if state.kind == Kind::Terminal {
            lines.push(format!("{indent}s{id} --> [*]"));
        }
    }
    lines.extend(
        holder
            .initial
            .map(|initial| format!("{indent}[*] --> s{initial}")),
    );
}

//! What a client is told of a machine.

use std::fmt;

use serde::Serialize;

use crate::chart::ROOT;
use crate::machine::{Definition, Job, Machine};

/// Where a machine is and what comes next. It holds none of the machine's data unless the host describes it.
#[derive(Serialize)]
pub(super) struct Overview {
    /// The active states, parents first.
    states: Vec<&'static str>,
    finished: bool,
    /// An actor is still at work.
    working: bool,
    /// The tools that may be called now.
    tools: Vec<String>,
    /// Why others may not.
    withheld: Vec<String>,
    /// The states' doc comments, and the host's own words.
    notes: Vec<String>,
}

impl Overview {
    pub fn of<M: Definition>(machine: &Machine<M>, description: String) -> Self {
        let states = machine
            .active()
            .into_iter()
            .filter(|state| *state != ROOT)
            .map(|state| &M::chart().states[state]);
        let offer = machine.as_of(crate::run::clock::now()).offer();
        Self {
            states: states.clone().map(|state| state.name.as_str()).collect(),
            finished: machine.is_finished(),
            working: machine
                .pending()
                .iter()
                .any(|work| matches!(work.job, Job::Actor(_))),
            tools: offer.tools.iter().map(|tool| tool.name().into()).collect(),
            withheld: offer.withheld.iter().map(ToString::to_string).collect(),
            notes: states
                .map(|state| state.doc.clone())
                .chain([description])
                .filter(|note| !note.is_empty())
                .collect(),
        }
    }
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "State: {}.", self.states.join(", "))?;
        for line in self.notes.iter().chain(&self.withheld) {
            writeln!(f, "{line}")?;
        }
        match self {
            Self { finished: true, .. } => write!(f, "The machine has finished."),
            Self { tools, .. } if !tools.is_empty() => {
                write!(f, "Next, call one of: {}.", tools.join(", "))
            }
            Self { working: true, .. } => write!(
                f,
                "It is still working. The tools will change when it is your turn."
            ),
            _ => write!(
                f,
                "It is waiting for the host or a timer. The tools will change when it is your turn."
            ),
        }
    }
}

//! For your own tests: [`explore`] all that a model could do to a machine, measure [`Coverage`],
//! and keep a real model's turns with a [`Recorder`] for a [`Playback`] offline.

mod choices;
mod coverage;
mod explorer;
mod graph;
mod moment;
mod progress;
mod recording;
mod report;
mod samples;
mod search;
mod story;

pub use coverage::Coverage;
pub use explorer::{Explorer, explore, follow};
pub use recording::{Playback, Recorder, RecordingError};
pub use report::{Action, Counterexample, Exploration, ExploreError, Fault};

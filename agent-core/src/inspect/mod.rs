//! Turns a run into one HTML file that needs no network and no server.
//!
//! The page has the conversation, the machine's diagram and a timeline. Each step shows its input,
//! what it changed, and every attempt, tool call and model turn that led to it, with what that was asked.
//!
//! It is made from the run's journal, so the run may be live or only stored. To inspect one that
//! need not last, keep it in a [`MemoryStore`](crate::run::store::MemoryStore):
//!
//! ```
//! use agent_core::run::store::MemoryStore;
//! use agent_core::{Run, inspect, machine};
//!
//! machine!(
//!     struct Door {}
//!
//!     enum DoorEvent {
//!         /// Open it.
//!         Push,
//!     }
//!
//!     #[initial]
//!     fn Shut() {
//!         match event {
//!             Push => Open,
//!         }
//!     }
//!
//!     #[terminal]
//!     fn Open();
//! );
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let file = folder.path().join("door.html");
//! let store = MemoryStore::new();
//! let mut run = Run::new(Door {}.start(), ()).durable(store.clone(), "front");
//! run.send(DoorEvent::Push).await?;
//! inspect::save::<Door>(&store, "front", &file).await?;
//! # assert!(std::fs::read_to_string(file)?.contains("Push"));
//! # Ok(()) }
//! ```
//!
//! The page holds the run's context, inputs, prompts and replies. Share it as you would the store.

mod context;
mod diff;
mod glance;
mod prompts;
mod timeline;
mod work;

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::Serialize;

use crate::Failure;
use crate::machine::Persist;
use crate::run::store::Store;
use crate::run::{self, History};

const TEMPLATE: &str = include_str!("page/page.html");
const STYLE: &str = concat!(include_str!("page/page.css"), include_str!("page/talk.css"));
const SCRIPT: &str = concat!(
    include_str!("page/run.js"),
    include_str!("page/prompts.js"),
    include_str!("page/steps.js"),
    include_str!("page/values.js"),
    include_str!("page/messages.js"),
    include_str!("page/work.js"),
    include_str!("page/details.js"),
    include_str!("page/talk.js"),
    include_str!("page/search.js"),
    include_str!("page/diagram.js"),
    include_str!("page/timeline.js"),
    include_str!("page/panes.js"),
    include_str!("page/main.js"),
);

/// Why [`save`] failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run could not be read.
    #[error(transparent)]
    Read(#[from] run::Error),
    /// The file could not be written.
    #[error("cannot write the page to {}: {cause}", file.display())]
    Write {
        /// The file.
        file: PathBuf,
        /// What the system said.
        #[source]
        cause: io::Error,
    },
}

/// The same as `Display`, since this is what `main` prints when it returns one.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Read(error) => error.into(),
            Error::Write { .. } => Failure::new("io", error),
        }
    }
}

/// Writes the page of the run `id` to `file`, as far as the run is committed.
///
/// A file that has contents is replaced only if it is named `.html` or `.htm`, so that a mistake in
/// the arguments cannot destroy the store.
pub async fn save<M: Persist + Serialize>(
    store: &dyn Store,
    id: &str,
    file: impl AsRef<Path>,
) -> Result<(), Error> {
    let html = page(&History::<M>::read(store, id).await?);
    let file = file.as_ref().to_owned();
    let ending = file.extension().unwrap_or_default().to_ascii_lowercase();
    let existing = tokio::fs::metadata(&file).await;
    if ending != "html" && ending != "htm" && existing.is_ok_and(|it| it.is_file() && it.len() > 0)
    {
        let why = "that file holds something else; give the page a name that ends in .html";
        let cause = io::Error::new(io::ErrorKind::AlreadyExists, why);
        return Err(Error::Write { file, cause });
    }
    let written = tokio::fs::write(&file, html).await;
    written.map_err(|cause| Error::Write { file, cause })
}

/// The page as text, for a server to send.
///
/// The run is replayed, which calls no actor, model or tool. Steps that today's machine cannot
/// replay are shown as they were recorded, without their states and context, and the page says why.
pub fn page<M: Persist + Serialize>(history: &History<M>) -> String {
    // In a script element only `<` can end the text, and in JSON it occurs only inside strings.
    let run = timeline::to_json(history).replace('<', "\\u003c");
    let diagram = M::chart().to_svg();
    let slots = [
        ("/* style */", STYLE),
        ("<!-- diagram -->", &diagram),
        ("/* run */", &run),
        ("/* script */", SCRIPT),
    ];
    // Only the template is searched, since a run's text may look like a slot.
    let (mut html, mut rest) = (String::new(), TEMPLATE);
    for (slot, filling) in slots {
        let (before, after) = rest.split_once(slot).expect("the template has each slot");
        html.extend([before, filling]);
        rest = after;
    }
    html + rest
}

//! The machine. It names no model, and runs on its placeholder actor without one.

use agent_core::{Failure, Invocation, machine};

pub const MAX_REVISIONS: u32 = 2;
pub const MAX_RETRIES: u32 = 2;

machine!(
    /// Drafts a launch blurb and has it judged until it is approved.
    #[derive(Clone, Default)]
    pub struct Writer {
        pub topic: String,
        pub draft: String,
        pub drafts: u32,
        pub retries: u32,
    }

    pub enum WriterEvent {
        /// The blurb is concrete and free of filler.
        #[serde(rename = "APPROVE")]
        Approve,
        /// Ask for another draft.
        #[serde(rename = "REVISE")]
        Revise,
    }

    pub trait WriterActors {
        async fn write_draft(
            &self,
            topic: String,
            revision: u32,
            _call: &Invocation,
        ) -> Result<String, Failure> {
            Ok(format!("{topic}: draft {}.", revision + 1))
        }
    }

    #[initial]
    fn Drafting() {
        match write_draft(ctx.topic.clone(), ctx.drafts).await {
            Ok(draft) => {
                ctx.drafts += 1;
                ctx.draft = draft;
                Judging
            }
            Err(_) if ctx.retries < MAX_RETRIES => {
                ctx.retries += 1;
                Retrying
            }
            Err(error) => Failed { error },
        }
    }

    fn Retrying() {
        Drafting
    }

    #[tag(waiting)]
    fn Judging() {
        match event {
            Approve => Approved,
            #[reason = "there are no revisions left"]
            Revise if ctx.drafts <= MAX_REVISIONS => Drafting,
        }
    }

    #[terminal]
    fn Approved();

    #[terminal]
    fn Failed(error: Failure);
);

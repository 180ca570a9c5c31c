//! The rules: nothing is edited before a plan is approved, nor committed before a sign-off.

use std::collections::BTreeSet;
use std::time::Duration;

use agent_core::folder::Output;
use agent_core::model::Message;
use agent_core::tool::ToolSet;
use agent_core::{Conversation, Failure, Invocation, Seen, machine};

pub const MAX_FIXES: u32 = 3;
pub const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);

const PLANNING: &str = "You are a coding agent. Read what you need, and then propose a plan. \
    If no change is called for, just answer.";
const EDITING: &str = "You are a coding agent. Your plan is approved, so carry it out. \
    When you have, send Done, which runs the tests.";

machine!(
    #[derive(Default)]
    pub struct Coder {
        pub chat: Conversation,
        /// The commands that need no approval, to the letter.
        pub allowed: BTreeSet<String>,
    }

    pub enum CoderEvent {
        #[host]
        Say { text: String },
        #[host]
        Interrupt,
        #[host]
        Always { command: String },
        #[host]
        ApprovePlan { seen: Seen },
        #[host]
        SignOff { seen: Seen },
        /// Ask the user to approve your plan.
        Propose { plan: String },
        /// Your edits are finished. Give the commit message.
        Done { message: String },
    }

    pub trait CoderActors {
        #[tools(read_only)]
        fn reading(&self) -> ToolSet;

        /// Has a colleague search the code, and gives only the answer.
        #[untrusted]
        #[tool(read_only, parallel, label = "Search: {question}")]
        async fn search(&self, question: String, call: &Invocation) -> Result<String, Failure>;

        /// Creates a file, or replaces all of it.
        #[only_after(ApprovePlan)]
        #[tool(idempotent, label = "Write {path}")]
        async fn write_file(&self, path: String, text: String) -> Result<(), Failure>;

        /// Replaces `old`, which must be in the file exactly once.
        #[only_after(ApprovePlan)]
        #[tool(label = "Edit {path}")]
        async fn edit_file(&self, path: String, old: String, new: String) -> Result<(), Failure>;

        /// Runs a shell command in the project's folder.
        #[untrusted]
        #[tool(needs_approval_if = !allowed.contains(&command), timeout = TIME_LIMIT, label = "Run `{command}`")]
        async fn shell(
            &self,
            #[state] allowed: BTreeSet<String>,
            command: String,
        ) -> Result<Output, Failure>;

        #[untrusted]
        async fn run_tests(&self) -> Result<String, Failure>;

        /// Gives the diff of what a commit would then hold.
        #[untrusted]
        async fn stage(&self) -> Result<String, Failure>;

        #[only_after(SignOff)]
        async fn commit(&self, message: String) -> Result<String, Failure>;
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Planning() {
            #[reason = "propose a plan first"]
            match model!(ctx.chat, "{PLANNING}", max_rounds = 60) {}
            match event {
                Propose { plan } => Proposed { plan },
                Interrupt => PlanningPaused,
            }
        }

        fn Proposed(plan: String) {
            match event {
                ApprovePlan => {
                    ctx.chat.report("plan", "The user has approved it.");
                    Building
                }
                Say { text } => {
                    ctx.chat.push(Message::user(text));
                    Planning
                }
            }
        }

        fn PlanningPaused() {
            match event {
                Say { text } => {
                    ctx.chat.push(Message::user(text));
                    Planning
                }
            }
        }

        #[only_after(ApprovePlan)]
        #[allow(tainted_action, reason = "it edits and tests the code that it reads")]
        fn Building(#[default] fixes: u32) {
            #[initial]
            fn Editing() {
                match model!(ctx.chat, "{EDITING}", max_rounds = 90) {
                    write_file | edit_file | shell => run!(),
                }
                match event {
                    Done { message } => Testing { message },
                    Interrupt => Paused,
                    Say { text } => ctx.chat.push(Message::user(text)),
                }
            }

            fn Testing(message: String) {
                match run_tests().await {
                    Ok(_) => Staging { message },
                    Err(failure) if fixes < MAX_FIXES => {
                        fixes += 1;
                        ctx.chat.report("run_tests", &failure);
                        Editing
                    }
                    Err(failure) => {
                        ctx.chat.report("run_tests", &failure);
                        TestsStillFail
                    }
                }
                match event {
                    Interrupt => Paused,
                    after!(TIME_LIMIT) => {
                        ctx.chat.report("run_tests", "They did not finish in time.");
                        TestsStillFail
                    }
                }
            }

            fn Staging(message: String) {
                match stage().await {
                    Ok(diff) => Reviewing { message, diff },
                    Err(failure) => {
                        ctx.chat.report("stage", &failure);
                        Planning
                    }
                }
            }

            fn Reviewing(message: String, diff: String) {
                match event {
                    SignOff => Committing { message },
                }
            }

            fn Paused() {}

            fn TestsStillFail() {}

            match event {
                Say { text } => {
                    ctx.chat.push(Message::user(text));
                    fixes = 0;
                    Editing
                }
            }
        }

        #[only_after(SignOff)]
        fn Committing(message: String) {
            match commit(message.clone()).await {
                outcome => {
                    ctx.chat.report("commit", &outcome);
                    Planning
                }
                unknown!() => {
                    ctx.chat.report(
                        "commit",
                        "It was cut off, and may or may not have been made.",
                    );
                    Planning
                }
            }
        }

        match tool {
            reading | search => run!(),
        }
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
            Always { command } => _ = ctx.allowed.insert(command),
        }
    }
);

//! Each module has one mistake in the declaration of a tool, or in a mark.

#![allow(unused_imports)]

use agent_core::{Conversation, machine};

mod no_docs {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[tool] async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod option_misspelt {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool(readonly)] async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod both_approvals {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool(needs_approval, needs_approval_if = true)] async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod no_self {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod named_as_an_event {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool(name = "send_event_Done")] async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod state_out_of_sight {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, #[state] user: String); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod state_borrowed {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, #[state] user: &String); }
        #[initial] fn Working(#[default] user: String) {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod state_in_the_pattern {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, #[state] user: String); }
        #[initial] fn Working(#[default] user: String) {
            match model!(ctx.chat, "Go.") { find { user } => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod never_offered {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") {  }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod group_is_async {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[tools(read_only)] async fn find(&self) -> agent_core::tool::ToolSet; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod group_with_a_label {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[tools(read_only, label = "Find")] fn find(&self) -> agent_core::tool::ToolSet; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod mark_as_an_option {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool(untrusted)] async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod option_as_a_mark {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[read_only] #[tool] async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod trusted_tool {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[trusted] #[tool] async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod approval_misspelt {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[only_after(Nothing)] #[tool] async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

fn main() {}

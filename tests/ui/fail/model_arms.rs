//! Each module has one mistake in the arms of a `model!`.

#![allow(unused_imports)]

use agent_core::{Conversation, machine};

mod tool_misspelt {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { fnid => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod argument_misspelt {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find { nmae } if nmae.is_empty() => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod arguments_in_parentheses {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find(name) if name.is_empty() => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod wildcard {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!(), _ => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod event_as_a_tool {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!(), Done => Over }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod actor_as_a_tool {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { async fn find(&self); }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod state_in_place_of_run {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => Over }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod run_without_bang {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod run_with_arguments {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find { name } => run!(name) }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod run_awaited {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!().await }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod run_inside_a_block {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => { let found = run!(); Over } }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod result_without_err {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => match run!() { Ok(_) => Over } }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod unknown_without_bang {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => match run!() { _ => Over, unknown() => Over } }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod unknown_outside_run {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!(), unknown!() => Over }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod said_without_bang {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!(), said(text) => Over }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod said_with_a_tool {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find | said!(_) => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod timer {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!(), after!(LONG) => Over }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod said_in_shared_tools {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            model!(ctx.chat, "Go.");
            match tool { find => run!(), said!(_) => Over }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod shared_with_no_model {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match tool { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

fn main() {}

//! Each module has one mistake that rustc finds in an agent.

#![allow(unused_imports)]

use agent_core::{Conversation, machine};

mod conversation_of_another_type {
    use super::*;

    machine!(
        struct M { chat: Vec<String> }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod setting_of_another_type {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.", max_rounds = "3") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod unknown_field_in_instructions {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Serve {ctx.user}.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod guard_of_another_type {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find { name } if name == 3 => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod state_of_another_type {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, #[state] user: String); }
        #[initial] fn Working(#[default] user: u32) {
            match model!(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod seen_of_another_type {
    use super::*;

    #[derive(serde::Serialize, serde::Deserialize)]
    struct Seen;

    machine!(
        struct M;
        enum MEvent { #[host] SignOff { seen: Seen } }
        #[initial] fn Waiting() { match event { SignOff => Paid } }
        #[terminal] #[only_after(SignOff)] fn Paid();
    );
}

fn main() {}

//! Each module has one mistake in `model!(..)`.

#![allow(unused_imports)]

use agent_core::{Conversation, machine};

mod no_instructions {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat) { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod no_arguments {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!() { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod no_bang {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model(ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod awaited {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.").await { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod borrowed_conversation {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(&mut ctx.chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod conversation_without_ctx {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(chat, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod conversation_misspelt {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.caht, "Go.") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod setting_misspelt {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.", max_round = 3) { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod setting_twice {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.", attempts = 1, attempts = 2) { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod model_as_a_string {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.", using = "small") { find => run!() }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod two_in_a_state {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            model!("Go too.");
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod conversation_in_use {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!() }
            #[initial] fn Inner() { model!(ctx.chat, "Go too."); }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod in_an_arm {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors { #[doc = "Finds."] #[tool] async fn find(&self, name: String) -> Result<u32, String>; }
        #[initial] fn Working() {
            match model!(ctx.chat, "Go.") { find => run!(), said!(_) => { model!("Again."); } }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

fn main() {}

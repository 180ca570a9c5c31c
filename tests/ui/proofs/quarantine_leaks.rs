//! Each way out of a quarantine that the macro sees.

use agent_core::{Conversation, machine};

mod it_assigns_to_the_context {
    use super::*;

    machine!(
        struct M { note: String }
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] #[quarantine] fn Reading() {
            match read().await {
                text => { ctx.note = text; Over } // twin: text => { println!("{} {text}", ctx.note); Over }
            }
        }
        #[terminal] fn Over();
    );
}

mod its_exit_changes_a_parents_data {
    use super::*;

    machine!(
        struct M;
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] fn Open(#[default] notes: Vec<String>) {
            #[initial] #[quarantine] fn Reading(#[default] kept: String) {
                fn exit() { notes.push(kept.clone()); } // twin:
                match read().await { text => { kept = text; Over } }
            }
        }
        #[terminal] fn Over();
    );
}

mod it_shares_a_conversation {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        #[initial] #[quarantine] fn Reading(#[default] own: Conversation) {
            model!(ctx.chat, "Read."); // twin: model!(own, "Read.");
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod an_arm_raises_an_event {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Note { text: String } }
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] #[quarantine] fn Reading() {
            match read().await {
                text => { raise!(Note { text }); Idle } // twin: _ => Idle,
            }
        }
        fn Idle() { match event { Note { .. } => Over } }
        #[terminal] fn Over();
    );
}

mod its_exit_raises_an_event {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Note { text: String } }
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] #[quarantine] fn Reading(#[default] kept: String) {
            fn exit() { raise!(Note { text: kept.clone() }); } // twin:
            match read().await { _ => Idle }
        }
        fn Idle() { match event { Note { .. } => Over } }
        #[terminal] fn Over();
    );
}

mod it_offers_a_tool_that_acts {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Done }
        trait MActors {
            #[doc = "Sends."] #[tool] async fn send(&self); // twin: #[doc = "Sends."] #[tool(needs_approval)] async fn send(&self);
        }
        #[initial] #[quarantine] fn Reading() { match model!("Read.") { send => run!() } match event { Done => Over } }
        #[terminal] fn Over();
    );
}

mod a_state_inside_calls_an_actor_that_acts {
    use super::*;

    machine!(
        struct M;
        trait MActors {
            #[untrusted] #[read_only] async fn read(&self) -> String;
            async fn post(&self, text: String); // twin: #[read_only] async fn post(&self, text: String);
        }
        #[initial] #[quarantine] fn Sealed() {
            #[initial] fn Reading() { match read().await { text => Posting { text } } }
            fn Posting(text: String) { match post(text.clone()).await { () => Over } }
        }
        #[terminal] fn Over();
    );
}

mod history_brings_the_text_back_to_an_actor {
    use super::*;

    machine!(
        struct M;
        #[host] enum MEvent { Pause, Resume, Stop }
        trait MActors { #[untrusted] async fn fetch(&self, address: String) -> String; }
        #[initial] fn Open() {
            #[initial] #[quarantine] fn Reading(#[default] next: String) { match fetch(next.clone()).await { text => next = text } }
            #[history] #[allow(unreachable_state)] fn Back() { Reading }
            match event { Pause => Paused, Stop => Over }
        }
        fn Paused() { match event { Resume => Back } } // twin: fn Paused() { match event { Resume => Open } }
        #[terminal] fn Over();
    );
}

mod it_names_the_machines_own_variable {
    use super::*;

    machine!(
        struct M { note: String }
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] #[quarantine] fn Reading() {
            match read().await {
                text => { let _ = (&__p, text); Over } // twin: _ => Over,
            }
        }
        #[terminal] fn Over();
    );
}

fn main() {}

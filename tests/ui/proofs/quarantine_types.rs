//! Each way out of a quarantine that rustc sees.

use agent_core::{Closed, Failure, machine};

mod text_is_passed_on {
    use super::*;

    machine!(
        struct M;
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] #[quarantine] fn Reading() {
            match read().await { text => Over { found: text } } // twin: match read().await { text => Over { found: text.len() } }
        }
        #[terminal] fn Over(found: String); // twin: #[terminal] fn Over(found: usize);
    );
}

mod an_error_is_passed_on {
    use super::*;

    machine!(
        struct M;
        #[initial] #[quarantine] fn Reading() {
            match model!("Read.") {
                said!(_) => {}
                failed!(error) => Over { error }, // twin: failed!(_) => Over,
            }
        }
        #[terminal] fn Over(error: Failure); // twin: #[terminal] fn Over();
    );
}

mod an_enum_holds_text {
    use super::*;

    #[derive(Closed, serde::Serialize, serde::Deserialize)]
    enum Kind {
        Other(String), // twin: Other(bool),
    }

    machine!(
        struct M;
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] #[quarantine] fn Reading() { match read().await { _ => Over { kind: Kind::Other(Default::default()) } } }
        #[terminal] fn Over(kind: Kind);
    );
}

mod a_default_takes_the_text {
    use super::*;

    machine!(
        #[machine(serde = false)] struct M;
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] #[quarantine] fn Reading(#[default] kept: String) { match read().await { text => { kept = text; Over } } }
        #[terminal] fn Over(#[default(kept)] found: String); // twin: #[terminal] fn Over(#[default] found: String);
    );
}

mod a_method_changes_the_context {
    use super::*;

    impl M {
        fn keep(&mut self, text: String) { self.note = text; } // twin: fn keep(&self, _: String) {}
    }

    machine!(
        struct M { note: String }
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] #[quarantine] fn Reading() { match read().await { text => { ctx.keep(text); Over } } }
        #[terminal] fn Over();
    );
}

mod a_method_changes_a_parents_data {
    use super::*;

    machine!(
        struct M;
        trait MActors { #[untrusted] #[read_only] async fn read(&self) -> String; }
        #[initial] fn Open(#[default] note: String) {
            #[initial] #[quarantine] fn Reading() {
                match read().await {
                    text => { note.clone_from(&text); Idle } // twin: text => { println!("{note} {text}"); Idle }
                }
            }
            fn Idle() { Over }
        }
        #[terminal] fn Over();
    );
}

fn main() {}

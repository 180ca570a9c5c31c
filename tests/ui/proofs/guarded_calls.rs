//! Each way to call a guarded actor or tool without its approval.

use agent_core::machine;

mod an_unguarded_state_calls_the_actor {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Quick, #[host] SignOff }
        trait MActors { #[only_after(SignOff)] #[idempotent] async fn pay(&self); }
        #[initial] fn Waiting() { match event { SignOff => Paying, Quick => Shortcut } }
        #[only_after(SignOff)] fn Paying() { match pay().await { () => Paid } }
        fn Shortcut() { match pay().await { () => Paid } } // twin: fn Shortcut() { Paid }
        #[terminal] fn Paid();
    );
}

mod the_state_is_guarded_by_another_event {
    use super::*;

    machine!(
        struct M;
        #[host] enum MEvent { Begin, SignOff }
        trait MActors { #[only_after(SignOff)] #[idempotent] async fn pay(&self); }
        #[initial] fn Idle() { match event { Begin => Waiting } }
        fn Waiting() { match event { SignOff => Paying } }
        #[only_after(Begin)] // twin: #[only_after(Begin, SignOff)]
        fn Paying() { match pay().await { () => Paid } }
        #[terminal] fn Paid();
    );
}

mod an_unguarded_state_offers_the_tool {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Done, #[host] Approve }
        trait MActors { #[doc = "Edits."] #[only_after(Approve)] #[tool] async fn edit(&self); }
        #[initial] fn Planning() {
            match model!("Plan.") { edit => run!(), said!(_) => {} } // twin:
            match event { Approve => Editing }
        }
        #[only_after(Approve)] fn Editing() { match model!("Edit.") { edit => run!() } match event { Done => Over } }
        #[terminal] fn Over();
    );
}

mod a_parent_shares_the_tool_with_an_unguarded_state {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Done, #[host] Approve }
        trait MActors { #[doc = "Edits."] #[only_after(Approve)] #[tool] async fn edit(&self); }
        #[initial] fn Open() {
            #[initial] fn Planning() {
                match model!("Plan.") { said!(_) => {} } // twin:
                match event { Approve => Editing }
            }
            #[only_after(Approve)] fn Editing() { model!("Edit."); match event { Done => Over } }
            match tool { edit => run!() }
        }
        #[terminal] fn Over();
    );
}

mod a_crash_calls_the_actor_twice {
    use super::*;

    machine!(
        struct M;
        enum MEvent { #[host] SignOff }
        trait MActors { #[only_after(SignOff)] async fn pay(&self); }
        #[initial] fn Waiting() { match event { SignOff => Paying } }
        #[only_after(SignOff)] fn Paying() {
            match pay().await { () => Over } // twin: match pay().await { () => Over, unknown!() => Over }
        }
        #[terminal] fn Over();
    );
}

mod a_model_can_send_the_approval {
    use super::*;

    machine!(
        struct M;
        enum MEvent { SignOff } // twin: enum MEvent { #[host] SignOff }
        #[initial] fn Waiting() { match event { SignOff => Paid } }
        #[terminal] #[only_after(SignOff)] fn Paid();
    );
}

mod a_stranger_can_be_behind_the_approval {
    use super::*;

    machine!(
        struct M;
        enum MEvent { #[host] #[untrusted] Mail } // twin: enum MEvent { #[host] #[untrusted] #[allow(approval_by_model)] Mail }
        #[initial] fn Waiting() { match event { Mail => Paid } }
        #[terminal] #[only_after(Mail)] fn Paid();
    );
}

mod the_mark_names_no_event {
    use super::*;

    machine!(
        struct M;
        enum MEvent { #[host] SignOff }
        trait MActors {
            #[only_after()] // twin: #[only_after(SignOff)]
            #[idempotent] async fn pay(&self);
        }
        #[initial] fn Waiting() { match event { SignOff => Paying } }
        #[only_after(SignOff)] fn Paying() { match pay().await { () => Paid } }
        #[terminal] fn Paid();
    );
}

mod an_unmarked_actor_is_called_with_and_without_the_approval {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Quick, #[host] SignOff }
        trait MActors { async fn pay(&self); } // twin: trait MActors { #[allow(unguarded_call)] async fn pay(&self); }
        #[initial] fn Waiting() { match event { SignOff => Paying, Quick => Shortcut } }
        #[only_after(SignOff)] fn Paying() { match pay().await { () => Paid } }
        fn Shortcut() { match pay().await { () => Paid } }
        #[terminal] fn Paid();
    );
}

fn main() {}

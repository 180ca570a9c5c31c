//! Each way for an approval to land on something that the person did not see.

use std::time::Duration;

use agent_core::machine;

mod the_timer_lapses_and_the_model_proposes_again {
    use super::*;

    machine!(
        struct M;
        enum MEvent {
            Propose { cents: u32 },
            #[host] SignOff, // twin: #[host] SignOff { seen: agent_core::Seen },
        }
        #[initial] fn Deciding() { match event { Propose { cents } => Waiting { cents } } }
        fn Waiting(cents: u32) { match event { SignOff => Paid { cents }, after!(Duration::from_secs(60)) => Deciding } }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod an_amendment_enters_the_state_again {
    use super::*;

    machine!(
        struct M;
        enum MEvent {
            Amend { to: u32 },
            #[host] SignOff, // twin: #[host] SignOff { seen: agent_core::Seen },
        }
        #[initial] fn Waiting(#[default] cents: u32) {
            match event { SignOff => Paid { cents }, Amend { to } => Waiting { cents: to } }
        }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod an_arm_changes_the_data {
    use super::*;

    machine!(
        struct M;
        enum MEvent {
            Amend { to: u32 },
            #[host] SignOff, // twin: #[host] SignOff { seen: agent_core::Seen },
        }
        #[initial] fn Waiting(#[default] cents: u32) { match event { SignOff => Paid { cents }, Amend { to } => cents = to } }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod a_parents_arm_changes_the_context_by_a_method {
    use super::*;

    machine!(
        struct M { cents: Vec<u32> }
        enum MEvent {
            Add { cents: u32 },
            #[host] SignOff, // twin: #[host] SignOff { seen: agent_core::Seen },
        }
        #[initial] fn Open() {
            #[initial] fn Waiting() { match event { SignOff => Paid { cents: ctx.cents.iter().sum() } } }
            match event { Add { cents } => ctx.cents.push(cents) }
        }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod a_function_is_given_the_context {
    use super::*;

    machine!(
        struct M { cents: u32 }
        enum MEvent {
            Double,
            #[host] SignOff, // twin: #[host] SignOff { seen: agent_core::Seen },
        }
        #[initial] fn Waiting() {
            match event { SignOff => Paid { cents: ctx.cents }, Double => (|it: &mut M| it.cents *= 2)(ctx) }
        }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod another_regions_entry_changes_the_context {
    use super::*;

    machine!(
        struct M { cents: u32 }
        enum MEvent {
            #[host] SignOff, // twin: #[host] SignOff { seen: agent_core::Seen },
        }
        #[initial] #[parallel] fn Open() {
            fn Waiting() { match event { SignOff => Paid { cents: ctx.cents } } }
            fn Interest() {
                #[initial] fn Free() { match event { after!(Duration::from_secs(60)) => Charged } }
                fn Charged() { fn entry() { ctx.cents += 1; } }
            }
        }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod a_tools_result_changes_the_data {
    use super::*;

    machine!(
        struct M;
        enum MEvent {
            #[host] SignOff, // twin: #[host] SignOff { seen: agent_core::Seen },
        }
        trait MActors { #[doc = "Quotes."] #[tool(read_only)] async fn quote(&self) -> u32; }
        #[initial] fn Waiting(#[default] cents: u32) {
            match model!("Find a price.") { quote => match run!() { price => cents = price }, said!(_) => {} }
            match event { SignOff => Paid { cents } }
        }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod one_approval_is_sent_twice_for_two_questions {
    use super::*;

    machine!(
        struct M;
        enum MEvent {
            #[host] SignOff, // twin: #[host] SignOff { seen: agent_core::Seen },
        }
        #[initial] fn Small() { match event { SignOff => Large } }
        fn Large() { match event { SignOff => Paid { cents: 9000 } } }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod a_move_chooses_the_exit_that_the_approval_runs {
    use super::*;

    machine!(
        struct M { cents: u32 }
        enum MEvent {
            Swap,
            #[host] SignOff, // twin: #[host] SignOff { seen: agent_core::Seen },
        }
        #[initial] fn Waiting() {
            match event { SignOff => Paid }
            #[initial] fn Small() { match event { Swap => Large } }
            fn Large() { fn exit() { ctx.cents = 9000; } }
        }
        #[terminal] #[only_after(SignOff)] fn Paid();
    );
}

fn main() {}

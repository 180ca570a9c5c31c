//! Each way for something to come in between an approval and what it approved.

use std::time::Duration;

use agent_core::{Conversation, machine};

mod an_actor_sets_the_amount {
    use super::*;

    machine!(
        struct M;
        enum MEvent { #[host] SignOff }
        trait MActors {
            async fn convert(&self) -> u32; // twin: #[allow(value_after_approval)] async fn convert(&self) -> u32;
        }
        #[initial] fn Waiting() { match event { SignOff => Converting } }
        fn Converting() { match convert().await { cents => Paid { cents } } }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod an_actor_chooses_among_amounts {
    use super::*;

    machine!(
        struct M;
        enum MEvent { #[host] SignOff }
        trait MActors { async fn is_urgent(&self) -> bool; }
        #[initial] fn Waiting() { match event { SignOff => Judging } }
        fn Judging() {
            match is_urgent().await {
                true => Paid { cents: 9000 }, // twin:
                _ => Paid { cents: 100 },
            }
        }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod a_veto_leads_to_a_redraft {
    use super::*;

    machine!(
        struct M;
        #[host] enum MEvent { SignOff { seen: agent_core::Seen }, Veto }
        trait MActors { async fn redraft(&self) -> u32; }
        #[initial] fn Waiting(#[default] cents: u32) { match event { SignOff => Scheduled { cents } } }
        fn Scheduled(cents: u32) { match event { Veto => Redrafting, after!(Duration::from_secs(60)) => Paid { cents } } }
        fn Redrafting() {
            match redraft().await { cents => Paid { cents } } // twin: match redraft().await { cents => Waiting { cents } }
        }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod an_actor_inside_the_guarded_state_sets_the_amount {
    use super::*;

    machine!(
        struct M;
        enum MEvent { #[host] SignOff }
        trait MActors { async fn convert(&self) -> u32; #[only_after(SignOff)] #[idempotent] async fn pay(&self, cents: u32); }
        #[initial] fn Waiting() { match event { SignOff => Paying } }
        #[only_after(SignOff)] fn Paying() {
            #[initial] fn Converting() {
                match convert().await { cents => Sending { cents } } // twin: match convert().await { _ => Sending { cents: 100 } }
            }
            fn Sending(cents: u32) { match pay(cents).await { () => Paid } }
        }
        #[terminal] fn Paid();
    );
}

mod a_models_words_come_in {
    use super::*;

    machine!(
        struct M;
        enum MEvent { #[host] SignOff }
        #[initial] fn Waiting() { match event { SignOff => Polishing } }
        fn Polishing() {
            match model!("Polish it.") { said!(text) => Sent { text } } // twin: Sent { text: "Hello.".into() }
        }
        #[terminal] #[only_after(SignOff)] fn Sent(text: String);
    );
}

mod another_regions_actor_ends_late {
    use super::*;

    machine!(
        struct M { cents: u32 }
        enum MEvent { #[host] SignOff { seen: agent_core::Seen } }
        trait MActors { async fn quote(&self) -> u32; }
        #[initial] #[parallel] fn Open() {
            fn Asking() {
                #[initial] fn Waiting() {
                    match event { SignOff => Pausing } // twin: match event { SignOff => Paid { cents: ctx.cents }, after!(Duration::ZERO) => Pausing }
                }
                fn Pausing() {
                    match event { after!(Duration::from_secs(5)) => Paid { cents: ctx.cents } } // twin: Waiting
                }
            }
            fn Pricing() { match quote().await { cents => ctx.cents = cents } }
        }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod the_approval_reads_the_conversation {
    use super::*;

    machine!(
        struct M { chat: Conversation, draft: String }
        enum MEvent { #[host] SignOff { seen: agent_core::Seen } }
        #[initial] fn Chatting() {
            model!(ctx.chat, "Draft it.");
            match event {
                SignOff => Sent { text: format!("{:?}", ctx.chat.last()) }, // twin: SignOff => Sent { text: ctx.draft.clone() },
            }
        }
        #[terminal] #[only_after(SignOff)] fn Sent(text: String);
    );
}

mod the_approvals_guard_reads_the_conversation {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { #[host] SignOff { seen: agent_core::Seen } }
        #[initial] fn Chatting() {
            model!(ctx.chat, "Talk it over.");
            match event {
                SignOff if ctx.chat.last().is_some_and(|it| it.text() == "more") => Paid { cents: 9000 }, // twin:
                SignOff => Paid { cents: 100 },
            }
        }
        #[terminal] #[only_after(SignOff)] fn Paid(cents: u32);
    );
}

mod a_model_changes_a_guarded_tools_state_value {
    use super::*;

    machine!(
        struct M { limit: u32 }
        enum MEvent { Raise { to: u32 }, Done, #[host] Approve }
        trait MActors { #[doc = "Spends."] #[only_after(Approve)] #[tool] async fn spend(&self, #[state] limit: u32); }
        #[initial] fn Waiting() { match event { Approve => Spending } }
        #[only_after(Approve)] fn Spending() {
            match model!("Spend.") { spend => run!() }
            match event {
                Raise { to } => ctx.limit = to, // twin: Raise { to } => println!("{to}"),
                Done => Over,
            }
        }
        #[terminal] fn Over();
    );
}

mod a_guarded_tool_is_given_the_conversation {
    use super::*;

    machine!(
        struct M { chat: Conversation, notes: Conversation }
        enum MEvent { Done, #[host] Approve }
        trait MActors {
            #[doc = "Publishes."] #[only_after(Approve)] #[tool]
            async fn publish(&self, #[state] chat: Conversation); // twin: async fn publish(&self, #[state] notes: Conversation);
        }
        #[initial] fn Waiting() { match event { Approve => Working } }
        #[only_after(Approve)] fn Working() { match model!(ctx.chat, "Go.") { publish => run!() } match event { Done => Over } }
        #[terminal] fn Over();
    );
}

fn main() {}

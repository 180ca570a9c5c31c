//! Each way for untrusted text to reach something that acts.

use agent_core::tool::ToolSet;
use agent_core::{Conversation, machine};

mod a_later_state_offers_the_tool {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Done }
        trait MActors {
            #[doc = "Reads."] #[untrusted] #[tool(read_only)] async fn read(&self) -> String;
            #[doc = "Sends."] #[tool] async fn send(&self); // twin: #[doc = "Sends."] #[tool(needs_approval)] async fn send(&self);
        }
        #[initial] fn Reading() { match model!("Read.") { read => run!() } match event { Done => Replying } }
        fn Replying() { match model!("Reply.") { send => run!() } match event { Done => Over } }
        #[terminal] fn Over();
    );
}

mod another_region_offers_the_tool {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Done }
        trait MActors {
            #[doc = "Reads."] #[untrusted] #[tool(read_only)] async fn read(&self) -> String;
            #[doc = "Sends."] #[tool] async fn send(&self); // twin: #[doc = "Sends."] #[tool(needs_approval)] async fn send(&self);
        }
        #[initial] #[parallel] fn Open() {
            fn Reading() { match model!("Read.") { read => run!() } }
            fn Replying() { match model!("Reply.") { send => run!() } }
            match event { Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod a_host_event_brings_the_text {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { #[host] #[untrusted] Mail { text: String }, Done }
        trait MActors {
            #[doc = "Sends."] #[tool] async fn send(&self); // twin: #[doc = "Sends."] #[tool(needs_approval)] async fn send(&self);
        }
        #[initial] fn Open() {
            match model!(ctx.chat, "Reply.") { send => run!() }
            match event { Mail { text } => ctx.chat.report("mail", &text), Done => Over }
        }
        #[terminal] fn Over();
    );
}

mod the_context_brings_the_text_to_an_actor {
    use super::*;

    machine!(
        #[untrusted] struct M { address: String }
        trait MActors {
            async fn fetch(&self, address: String); // twin: #[read_only] async fn fetch(&self, address: String);
        }
        #[initial] fn Fetching() { match fetch(ctx.address.clone()).await { () => Over } }
        #[terminal] fn Over();
    );
}

mod an_actor_brings_the_text_to_another {
    use super::*;

    machine!(
        struct M;
        enum MEvent { #[host] SignOff }
        trait MActors {
            #[untrusted] #[read_only] async fn read(&self) -> String;
            async fn post(&self, text: String); // twin: #[only_after(SignOff)] #[idempotent] async fn post(&self, text: String);
        }
        #[initial] fn Reading() { match read().await { text => Waiting { text } } }
        fn Waiting(text: String) { match event { SignOff => Posting { text } } }
        #[only_after(SignOff)] fn Posting(text: String) { match post(text.clone()).await { () => Over } }
        #[terminal] fn Over();
    );
}

mod only_some_calls_ask {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Done }
        trait MActors {
            #[doc = "Reads."] #[untrusted] #[tool(read_only)] async fn read(&self) -> String;
            #[tool(needs_approval_if = cents > 100)] // twin: #[tool(needs_approval)]
            #[doc = "Pays."] async fn pay(&self, cents: u32);
        }
        #[initial] fn Working() { match model!("Go.") { read | pay => run!() } match event { Done => Over } }
        #[terminal] fn Over();
    );
}

mod an_approved_plan_clears_nothing {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Done, #[host] Approve }
        trait MActors {
            #[doc = "Reads."] #[untrusted] #[tool(read_only)] async fn read(&self) -> String;
            #[only_after(Approve)] // twin: #[only_after(Approve)] #[allow(tainted_action, reason = "it edits what it reads")]
            #[doc = "Edits."] #[tool] async fn edit(&self);
        }
        #[initial] fn Planning() { match model!("Plan.") { read => run!() } match event { Done => Waiting } }
        fn Waiting() { match event { Approve => Editing } }
        #[only_after(Approve)] fn Editing() { match model!("Edit.") { edit => run!() } match event { Done => Over } }
        #[terminal] fn Over();
    );
}

mod a_group_is_untrusted_and_acts {
    use super::*;

    machine!(
        struct M;
        enum MEvent { Done }
        trait MActors {
            #[tools] fn remote(&self) -> ToolSet; // twin: #[trusted] #[tools] fn remote(&self) -> ToolSet;
        }
        #[initial] fn Working() { match model!("Go.") { remote => run!() } match event { Done => Over } }
        #[terminal] fn Over();
    );
}

mod a_groups_descriptions_reach_an_earlier_state {
    use super::*;

    machine!(
        struct M { chat: Conversation }
        enum MEvent { Done }
        trait MActors {
            #[tools(read_only)] fn remote(&self) -> ToolSet;
            #[doc = "Sends."] #[tool] async fn send(&self); // twin: #[doc = "Sends."] #[tool(needs_approval)] async fn send(&self);
        }
        #[initial] fn First() { match model!(ctx.chat, "Send.") { send => run!() } match event { Done => Second } }
        fn Second() { match model!(ctx.chat, "Look.") { remote => run!() } match event { Done => Over } }
        #[terminal] fn Over();
    );
}

fn main() {}

//! Our server, against clients of both generations of the protocol.

use std::time::Duration;

use agent_core::mcp::{Client, Server};
use agent_core::run::{RunHandle, Source, Update};
use agent_core::{Run, machine};
use serde_json::{Value, json};
use tokio::io::DuplexStream;
use tokio::time::sleep;

use crate::line::Line;
use crate::{call, names};

const CHANGED: &str = "notifications/tools/list_changed";

machine!(
    /// Buys one thing.
    pub struct Purchase {
        pub tries: u32,
    }

    pub enum PurchaseEvent {
        /// Offer a price.
        Bid { cents: u32 },
        /// Think it over.
        Ponder,
        #[host]
        SignOff,
        /// Confirm that it came.
        Confirm,
    }

    pub trait PurchaseActors {
        async fn check(&self, cents: u32) {
            sleep(Duration::from_secs(cents.into())).await
        }
    }

    /// Bid low.
    #[initial]
    fn Bidding() {
        match event {
            #[reason = "{cents} is over the limit"]
            Bid { cents } if cents <= 100 => Checking { cents },
            #[reason = "there is no more time"]
            Ponder if ctx.tries == 0 => ctx.tries += 1,
        }
    }

    fn Checking(cents: u32) {
        match check(cents).await {
            () => Waiting,
        }
    }

    fn Waiting() {
        match event {
            SignOff => Shipping,
        }
    }

    fn Shipping() {
        match event {
            Confirm => Bought,
        }
    }

    #[terminal]
    fn Bought();
);

fn serve(stream: DuplexStream) -> RunHandle<Purchase> {
    let run = Run::new(Purchase { tries: 0 }.start(), ()).call_limit(2);
    let handle = run.handle();
    let server =
        Server::new(run.handle()).describe(|machine| format!("Tries: {}", machine.context().tries));
    tokio::spawn(run.until_finished());
    tokio::spawn(server.pipe(stream));
    handle
}

/// A client of protocol 2025-06-18.
struct Caller {
    line: Line,
    requests: u32,
    announcements: u32,
}

impl Caller {
    async fn connect() -> (Self, RunHandle<Purchase>) {
        let (line, stream) = Line::pair();
        let (mut caller, run) = (
            Self {
                line,
                requests: 0,
                announcements: 0,
            },
            serve(stream),
        );
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let info = caller.ask("initialize", hello).await;
        assert_eq!(info["capabilities"]["tools"]["listChanged"], true);
        assert!(
            info["instructions"]
                .as_str()
                .unwrap()
                .starts_with("Buys one thing.\n\nAt the start:\nState: Bidding.\nBid low."),
            "{info}"
        );
        caller
            .line
            .send(json!({"method": "notifications/initialized"}))
            .await;
        (caller, run)
    }

    async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        self.line
            .send(json!({"id": self.requests, "method": method, "params": params}))
            .await;
        loop {
            let mut message = self.line.receive().await.unwrap();
            if message["method"] != CHANGED {
                assert!(message["result"].is_object(), "{message}");
                return message["result"].take();
            }
            self.announcements += 1;
        }
    }

    async fn tools(&mut self) -> Vec<String> {
        let list = self.ask("tools/list", json!({})).await;
        list["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().replace("send_event_", ""))
            .collect()
    }

    async fn send(&mut self, event: &str, arguments: Value) -> Result<String, String> {
        let result = self
            .ask(
                "tools/call",
                json!({"name": format!("send_event_{event}"), "arguments": arguments}),
            )
            .await;
        let text = result["content"][0]["text"].as_str().unwrap().into();
        if result["isError"] == true {
            Err(text)
        } else {
            Ok(text)
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_tools_are_what_a_model_may_send_now() {
    let (mut caller, _run) = Caller::connect().await;
    assert_eq!(caller.tools().await, ["Bid", "Ponder"]);
    let said = caller.send("Ponder", json!({})).await.unwrap();
    assert_eq!(
        said,
        "Ponder was taken.\nState: Bidding.\nBid low.\nTries: 1\nPonder is refused in Bidding: there is no more time\nNext, call one of: send_event_Bid."
    );
    assert_eq!(
        caller.announcements, 1,
        "the change is announced before the result"
    );
    assert_eq!(caller.tools().await, ["Bid"]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_gives_its_reason_and_changes_nothing() {
    let (mut caller, _run) = Caller::connect().await;
    for (event, arguments, words) in [
        ("Bid", json!({"cents": 101}), "101 is over the limit"),
        ("Bid", json!({"cents": -1}), "at `cents`"),
        ("Confirm", json!({}), "Bidding does not take it"),
        ("Steal", json!({}), "there is no tool"),
    ] {
        let said = caller.send(event, arguments).await.unwrap_err();
        assert!(
            said.contains(words) && said.contains("State: Bidding."),
            "{said}"
        );
    }
    assert_eq!(caller.announcements, 0);
}

#[tokio::test(start_paused = true)]
async fn only_the_host_sends_a_host_event_and_the_client_hears_of_it() {
    let (mut caller, run) = Caller::connect().await;
    let said = caller.send("Bid", json!({"cents": 5.0})).await.unwrap();
    assert!(
        said.contains("State: Waiting.")
            && said.contains("waiting for the host")
            && !said.contains("SignOff"),
        "{said}"
    );
    assert!(caller.tools().await.is_empty());
    for name in ["SignOff", "signoff", "SignOff "] {
        assert!(
            caller
                .send(name, json!({}))
                .await
                .unwrap_err()
                .contains("there is no tool")
        );
    }
    caller
        .send("Confirm", json!({"type": "SignOff"}))
        .await
        .unwrap_err();

    run.send(PurchaseEvent::SignOff).await.unwrap();
    caller.line.expect(CHANGED).await;
    assert!(
        caller
            .send("Confirm", json!({}))
            .await
            .unwrap()
            .ends_with("The machine has finished.")
    );
    assert!(caller.tools().await.is_empty());
    assert!(
        caller
            .send("Confirm", json!({}))
            .await
            .unwrap_err()
            .contains("has finished in Bought")
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_actor_does_not_hold_up_the_result() {
    let (mut caller, _run) = Caller::connect().await;
    let said = caller.send("Bid", json!({"cents": 100})).await.unwrap();
    assert!(
        said.contains("State: Checking.") && said.contains("still working"),
        "{said}"
    );
    caller.line.expect(CHANGED).await;
}

#[tokio::test(start_paused = true)]
async fn the_protocol_that_forbids_a_changing_list_is_not_claimed() {
    let (mut line, stream) = Line::pair();
    let run = serve(stream);
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    line.send(json!({"id": 1, "method": "server/discover", "params": {"_meta": meta}}))
        .await;
    assert_eq!(line.receive().await.unwrap()["error"]["code"], -32601);

    let params = json!({"_meta": meta, "name": "send_event_Ponder"});
    line.send(json!({"id": 2, "method": "tools/call", "params": params}))
        .await;
    let supported = line.receive().await.unwrap()["error"]["data"]["supported"].to_string();
    assert!(supported.contains("2025-11-25") && !supported.contains("2026"));
    assert_eq!(run.read(|it| it.context().tries).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn our_client_follows_our_server_to_its_end() {
    let (near, far) = tokio::io::duplex(1 << 16);
    let run = serve(far);
    let tools = Client::pipe("my_shop", near).connect().await.unwrap();
    call(&tools, "my-shop_send_event_Bid", json!({"cents": 1}))
        .await
        .unwrap();
    assert!(names(&tools).is_empty());
    run.send(PurchaseEvent::SignOff).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    call(&tools, "my-shop_send_event_Confirm", json!({}))
        .await
        .unwrap();
    assert!(run.read(|machine| machine.is_finished()).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_clients_events_have_their_own_source_and_count_as_a_models_calls() {
    let (mut caller, run) = Caller::connect().await;
    let mut updates = run.observe();
    caller.send("Ponder", json!({})).await.unwrap();
    caller.send("Bid", json!({"cents": 1})).await.unwrap();
    let refused = caller.send("Confirm", json!({})).await.unwrap_err();
    assert!(refused.contains("call limit"), "{refused}");
    run.send(PurchaseEvent::SignOff).await.unwrap();
    caller.send("Confirm", json!({})).await.unwrap();

    let mut sources = Vec::new();
    while let Some(update) = updates.recv().await {
        if let Update::Transition(step) = update {
            sources.push(step.source);
        }
    }
    use Source::{Actor, Client, Host};
    assert_eq!(sources, [Client, Client, Actor, Host, Client]);
}

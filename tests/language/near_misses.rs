//! Correct machines that are one step from a case in `tests/ui/fail`, and must compile.

use std::cell::Cell;
use std::time::Duration;

use agent_core::{Event, Machine, machine};
use serde::{Deserialize, Serialize};

#[test]
fn each_graph_check_can_be_allowed() {
    machine!(
        struct Yard;

        enum YardEvent {
            Go,
            Spin,
            Sink,
            Trap,
            #[allow(unused_event)]
            Spare,
        }

        trait YardActors {
            #[allow(unused_actor)]
            async fn spare(&self) {}
        }

        #[initial]
        #[allow(never_done)]
        fn Start() {
            match event {
                Go => End,
                #[allow(hidden_arm)]
                Go => Start,
                Spin => Spinning,
                Sink => Sunk,
                Trap => Trapped,
                done!() => End,
            }
        }

        #[allow(eventless_cycle)]
        fn Spinning() {
            Spinning
        }

        #[allow(dead_end, reason = "someone must look at it")]
        fn Sunk() {}

        #[allow(cannot_finish)]
        fn Trapped() {
            match event {
                Go => Trapped,
            }
        }

        #[allow(unreachable_state)]
        fn Old() {
            End
        }

        #[terminal]
        fn End();
    );

    let mut machine = Yard.start();
    assert!(!machine.can(&YardEvent::Spare));
    machine.send(YardEvent::Go).unwrap();
    assert!(machine.is_finished());
}

#[test]
fn a_guard_breaks_a_cycle_and_unhides_an_arm() {
    machine!(
        struct Rally(u8);

        enum RallyEvent {
            Serve,
        }

        #[initial]
        fn Ready() {
            match event {
                Serve if ctx.0 > 0 => Over,
                Serve => Ping,
            }
        }

        fn Ping() {
            fn entry() {
                ctx.0 += 1;
            }
            Pong
        }

        fn Pong() {
            if ctx.0 < 3 { Ping } else { Over }
        }

        #[terminal]
        fn Over();
    );

    let mut machine = Rally(0).start();
    machine.send(RallyEvent::Serve).unwrap();
    assert_eq!((machine.context().0, machine.is_finished()), (3, true));
}

#[test]
fn a_retry_loop_inside_the_proved_state_needs_one_approval() {
    machine!(
        struct Refund;

        enum RefundEvent {
            #[host]
            SignOff,
            Amend,
        }

        trait RefundActors {
            async fn pay(&self) -> Result<(), String>;
        }

        #[initial]
        fn Waiting() {
            match event {
                Amend => {}
                SignOff => Paying,
                after!(Duration::from_secs(60)) => Over,
            }
        }

        #[only_after(SignOff)]
        fn Paying() {
            #[initial]
            fn Trying() {
                match pay().await {
                    Ok(()) => Over,
                    Err(_) => Retrying,
                }
            }

            fn Retrying() {
                Trying
            }
        }

        #[terminal]
        fn Over();
    );

    let mut machine = Refund.start();
    machine.send(RefundEvent::SignOff).unwrap();
    assert_eq!(machine.state().to_string(), "Trying");
}

#[test]
fn closures_and_functions_in_an_arm_may_return_fail_and_await() {
    machine!(
        struct Till {
            stack: Vec<u32>,
            #[serde(skip)]
            looks: Cell<u32>,
        }

        enum TillEvent {
            Enter { text: String },
        }

        #[initial]
        fn Open() {
            match event {
                Enter { text }
                    if ctx.stack.clone().pop().is_none()
                        && ctx.stack.iter().take(1).count() == ctx.looks.get() as usize =>
                {
                    struct Cents(u32);
                    impl Cents {
                        fn doubled(&self) -> Option<u32> {
                            Some(self.0.checked_mul(2)? + 1)
                        }
                    }
                    let parse = || Cents(text.parse().ok()?).doubled();
                    drop(async {
                        std::future::ready(()).await;
                        1
                    });
                    ctx.stack.extend(parse());
                    Closed
                }
            }
        }

        #[terminal]
        fn Closed();
    );

    let (stack, looks) = Default::default();
    let mut machine = Till { stack, looks }.start();
    machine.send(TillEvent::Enter { text: "4".into() }).unwrap();
    assert_eq!(machine.context().stack, [9]);
}

#[test]
fn only_what_is_saved_or_shown_to_a_model_needs_serde_or_a_schema() {
    #[derive(Default)]
    struct Socket;
    #[derive(Serialize, Deserialize)]
    struct Address(String);
    #[derive(Deserialize, schemars::JsonSchema)]
    struct Port(u16);

    machine!(
        #[derive(Default)]
        struct Saved {
            #[serde(skip)]
            socket: Socket,
            home: Option<Address>,
            earlier: Vec<Saved>,
            queued: Vec<SavedEvent>,
        }

        enum SavedEvent {
            #[host]
            Connect { to: Address, then: Vec<SavedEvent> },
        }

        #[initial]
        fn Down() {
            match event {
                Connect { to, then } => {
                    (ctx.home, ctx.queued, ctx.socket) = (Some(to), then, Socket);
                    Down
                }
            }
        }
    );

    machine!(
        #[machine(serde = false)]
        struct Unsaved(Socket);

        enum UnsavedEvent {
            Dial {
                port: Port,
            },
            #[host]
            Adopt {
                socket: Socket,
            },
        }

        #[initial]
        fn Down() {
            match event {
                Dial { port } if port.0 == 80 => Up { socket: Socket },
                Adopt { socket } => Up { socket },
            }
        }

        #[terminal]
        fn Up(socket: Socket);
    );

    let mut saved = Saved::default().start();
    let connect =
        SavedEvent::from_json(r#"{"type": "Connect", "to": "home", "then": []}"#).unwrap();
    assert_eq!(connect.to_json().unwrap()["to"], "home");
    saved.send(connect).unwrap();
    let restored = Machine::<Saved>::restore(saved.snapshot().unwrap()).unwrap();
    assert_eq!(restored.context().home.as_ref().unwrap().0, "home");

    let dial = UnsavedEvent::from_tool_call("send_event_Dial", r#"{"port": 80}"#).unwrap();
    let unsaved = Unsaved(Socket).start();
    assert!(unsaved.can(&dial) && unsaved.can(&UnsavedEvent::Adopt { socket: Socket }));
    assert_eq!(UnsavedEvent::tools().len(), 1);
}

#[test]
fn a_payload_that_one_region_binds_needs_no_clone() {
    #[derive(Serialize, Deserialize, schemars::JsonSchema)]
    struct Parcel(u32);

    machine!(
        #[derive(Default)]
        struct Depot {
            shelved: Vec<Parcel>,
            count: u32,
        }

        enum DepotEvent {
            Arrive { parcel: Parcel },
            Close,
        }

        #[initial]
        #[parallel]
        fn Open() {
            fn Shelving() {
                match event {
                    Arrive { parcel } => ctx.shelved.push(parcel),
                }
            }

            fn Counting() {
                match event {
                    Arrive { .. } => ctx.count += 1,
                }
            }

            match event {
                Close => Closed,
            }
        }

        #[terminal]
        fn Closed();
    );

    let mut machine = Depot::default().start();
    let parcel = Parcel(1);
    machine.send(DepotEvent::Arrive { parcel }).unwrap();
    assert_eq!(
        (machine.context().shelved.len(), machine.context().count),
        (1, 1)
    );
    assert!(machine.can(&DepotEvent::Close));
}

#[test]
fn results_are_covered_by_an_alias_a_catch_all_or_a_type_that_cannot_fail() {
    type Outcome = Result<u8, String>;

    machine!(
        #[machine(serde = false)]
        struct Steps;

        trait StepsActors {
            async fn aliased(&self) -> Outcome;
            async fn certain(&self) -> Result<u8, std::convert::Infallible>;
        }

        #[initial]
        fn First() {
            match aliased().await {
                Ok(0) => First,
                _ => Second,
            }
        }

        fn Second() {
            match certain().await {
                Ok(_) => First,
            }
        }
    );

    assert_eq!(Steps.start().pending().len(), 1);
}

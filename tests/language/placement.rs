//! Where a machine can be declared, and what it can be declared beside.

/// Names that generated code must not rely on.
#[allow(dead_code)]
#[deny(missing_docs)]
pub mod crowded {
    pub(crate) struct Option;
    pub(crate) struct Result;
    pub(crate) struct Some;
    pub(crate) struct Ok;
    pub(crate) struct Send;
    mod serde {}
    mod core {}

    agent_core::machine!(
        /// One.
        pub struct First;

        /// Its events.
        pub enum Event {
            /// Go on.
            None,
        }

        #[initial]
        fn Idle() {
            match event {
                Event::None => FirstState::Err,
            }
        }

        #[terminal]
        fn Err();
    );

    agent_core::machine! {
        /// Another, with the same states.
        pub struct Second;

        #[initial]
        fn Idle() {
            Err
        }

        #[terminal]
        fn Err();
    }
}

#[test]
fn two_machines_share_a_module_and_their_state_names() {
    let mut first = crowded::First.start();
    first.send(crowded::Event::None).unwrap();
    assert!(first.is_finished() && crowded::Second.start().is_finished());
}

#[test]
fn a_machine_in_a_function_sees_the_functions_own_items() {
    #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
    struct Step(u8);
    const TOP: u8 = 3;

    agent_core::machine!(
        struct Stairs(u8);

        enum StairsEvent {
            Climb { step: Step },
        }

        #[initial]
        fn Climbing() {
            match event {
                Climb { step } => ctx.0 += step.0,
            }
            if ctx.0 >= TOP {
                Top
            }
        }

        #[terminal]
        fn Top();
    );

    let mut machine = Stairs(0).start();
    machine.send(StairsEvent::Climb { step: Step(2) }).unwrap();
    assert!(!machine.is_finished());
    machine.send(StairsEvent::Climb { step: Step(1) }).unwrap();
    assert!(machine.is_finished());
}

#[test]
fn a_machine_can_come_from_a_users_macro() {
    macro_rules! counter {
        ($name:ident, $ty:ty, $top:expr) => {
            agent_core::machine!(
                struct $name {
                    count: $ty,
                }

                enum Tick {
                    Add { by: $ty },
                }

                #[initial]
                #[allow(dead_end)]
                fn Counting() {
                    match event {
                        Add { by } if ctx.count + by <= $top * 2 => ctx.count += by,
                    }
                }
            );
        };
    }
    counter!(Small, u8, 1 + 1);

    let machine = Small { count: 0 }.start();
    assert!(machine.can(&Tick::Add { by: 4 }) && !machine.can(&Tick::Add { by: 5 }));
}

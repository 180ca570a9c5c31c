//! Machines that are odd but legal.

use agent_core::machine::{Definition, Input, Persist};
use agent_core::{Event, Machine, machine};

/// The machine after a trip through its snapshot.
fn reloaded<M: Persist>(machine: &Machine<M>) -> Machine<M> {
    Machine::restore(machine.snapshot().unwrap()).unwrap()
}

fn after<M: Definition<State: ToString>>(machine: &mut Machine<M>, event: M::Event) -> String {
    assert!(machine.send(event).is_ok());
    machine.state().to_string()
}

#[test]
fn keywords_and_raw_identifiers_serve_as_names() {
    machine!(
        #[machine(handles)]
        struct Type {
            r#type: u8,
        }

        enum Move {
            Match { r#fn: u8, r#in: String },
            Loop,
        }

        trait Impl {
            async fn r#move(&self, r#ref: u8) -> u8;
        }

        #[initial]
        #[tag(r#async, self_)]
        fn r#Idle() {
            match event {
                #[reason = "{ctx.r#type} is not under {fn}"]
                Match { r#fn, r#in } if r#fn > ctx.r#type && r#in.is_empty() => {
                    Both { r#let: r#fn }
                }
            }
        }

        #[parallel]
        fn Both(r#let: u8) {
            fn Super(#[default] r#use: u8) {
                #[initial]
                fn Größe() {
                    match r#move(r#let + r#use).await {
                        r#as => ctx.r#type = r#as,
                    }
                }
            }

            fn Crate() {
                match event {
                    Loop => {
                        ctx.r#type = r#let;
                        r#Idle
                    }
                }
            }
        }
    );

    let mut machine = Type { r#type: 1 }.start();
    let event =
        |n| Move::from_json(&format!(r#"{{"type": "Match", "fn": {n}, "in": ""}}"#)).unwrap();
    let refused = machine.check(&event(0)).unwrap_err().to_string();
    assert!(refused.ends_with("in Idle: 1 is not under 0"), "{refused}");
    assert!(machine.has_tag(TypeTag::Async));
    assert_eq!(after(&mut machine, event(7)), "Größe, Crate");
    assert_eq!(*machine.at(type_states::Both).unwrap().r#let(), 7);
    let mut machine = reloaded(&machine);
    assert_eq!(after(&mut machine, Move::Loop), "Idle");
    assert_eq!(machine.context().r#type, 7);
}

#[test]
fn the_innermost_name_wins() {
    machine!(
        struct Log(Vec<u8>);

        enum LogEvent {
            Own,
            Payload { n: u8 },
            Local,
            Swap,
            Outer,
        }

        #[initial]
        fn Top(#[default(1)] n: u8) {
            #[initial]
            fn Inner(#[default(2)] n: u8, #[default(5)] event: u8) {
                match event {
                    Own if n > 1 => ctx.0.extend([n, event]),
                    Payload { n } if n == 3 => ctx.0.push(n),
                    Local => {
                        let n = n + 2;
                        ctx.0.push(n);
                    }
                    Swap => Inner { n: event, event: n },
                }
            }

            match event {
                Outer => ctx.0.push(n),
            }
        }
    );

    use LogEvent::*;
    let mut machine = Log(Vec::new()).start();
    for event in [Own, Payload { n: 3 }, Local, Own, Swap, Own, Outer] {
        after(&mut machine, event);
    }
    assert_eq!(machine.context().0, [2, 5, 3, 4, 2, 5, 5, 2, 1]);
}

#[test]
fn patterns_are_rusts() {
    const TEN: u8 = 10;

    machine!(
        struct Sum(u32);

        enum SumEvent {
            Add { n: u8 },
            Pair { pair: (u8, u8) },
            Maybe { n: Option<u8>, words: Vec<String> },
            Stop {},
        }

        #[initial]
        fn Adding() {
            match event {
                Add { n: TEN } => ctx.0 = 0,
                Add { n: n @ 1..=9 }
                | Pair {
                    pair: (n, 0) | (0, n),
                } if n != 5 => ctx.0 += u32::from(n),
                Maybe {
                    n: Some(mut n),
                    ref words,
                } if words.len() == 1 => {
                    n *= 2;
                    ctx.0 += u32::from(n) + words[0].len() as u32;
                }
                Maybe { n: None, mut words } => {
                    words.clear();
                    ctx.0 += words.len() as u32 + 100;
                }
                SumEvent::Stop {} => Stopped,
            }
        }

        #[terminal]
        fn Stopped();
    );

    use SumEvent::*;
    let mut machine = Sum(99).start();
    let words = || vec!["abc".to_owned()];
    for event in [
        Add { n: 10 },
        Add { n: 1 },
        Pair { pair: (0, 2) },
        Maybe {
            n: Some(2),
            words: words(),
        },
        Maybe {
            n: None,
            words: words(),
        },
    ] {
        after(&mut machine, event);
    }
    assert_eq!(machine.context().0, 110);
    assert!(!machine.can(&Add { n: 5 }) && !machine.can(&Pair { pair: (1, 1) }));
    assert_eq!(after(&mut machine, Stop {}), "Stopped");
}

#[test]
fn history_keeps_data_at_every_depth_in_and_of_regions() {
    machine!(
        #[derive(Debug, PartialEq)]
        struct Studio;

        enum StudioEvent {
            Bump,
            Next,
            Leave,
            Deep,
            Shallow,
            Enter,
        }

        #[initial]
        fn Away() {
            match event {
                Deep => All,
                Shallow => Top,
                Enter => Busy,
            }
        }

        #[parallel]
        fn Busy(#[default] a: u8) {
            fn Left(#[default] b: u8) {
                #[initial]
                #[history]
                fn Last() {
                    One { c: 1 }
                }

                fn One(c: u8) {
                    match event {
                        Next => Two { c: c + 1 },
                    }
                }

                fn Two(c: u8) {
                    #[initial]
                    fn Within(#[default] d: u8) {
                        match event {
                            Bump => (a, b, c, d) = (a + 1, b + 1, c + 1, d + 1),
                        }
                    }
                }
            }

            fn Right(#[default] e: u8) {
                match event {
                    Bump => e += a,
                }
            }

            #[history(deep)]
            fn All();

            #[history]
            fn Top();

            match event {
                Leave => Away,
            }
        }
    );

    use StudioEvent::*;
    let busy = |left_b, c, d, right_e| StudioState::Busy {
        a: 0,
        left_b,
        left: StudioLeftState::Two {
            c,
            state: StudioTwoState::Within { d },
        },
        right_e,
    };
    let mut machine = Studio.start();
    assert_eq!(after(&mut machine, Deep), "One, Right");
    for event in [Next, Bump, Leave] {
        after(&mut machine, event);
    }
    for (event, state) in [
        (Deep, busy(1, 3, 1, 1)),
        (Shallow, busy(1, 3, 0, 1)),
        (Enter, busy(0, 3, 0, 0)),
    ] {
        let mut machine = reloaded(&machine);
        after(&mut machine, event);
        assert_eq!(*machine.state(), state);
    }
}

#[test]
fn docs_and_lint_levels_go_anywhere_and_cover_the_code_under_them() {
    #[deprecated]
    fn old() -> u8 {
        1
    }

    #[deny(deprecated, unfulfilled_lint_expectations)]
    {
        machine!(
            /** A block. */
            #[doc = concat!("A ", "macro.")]
            #[allow(non_snake_case)]
            struct Noted {
                /// A field.
                Total: u8,
            }

            /// Events.
            #[non_exhaustive]
            enum NotedEvent {
                /// An event.
                Go {
                    /// Its field.
                    by: u8,
                },
            }

            /// A state.
            #[initial]
            #[rustfmt::skip]
            fn First(
                /// Its data.
                #[default] seen: u8,
            ) {
                /// A hook.
                #[allow(deprecated)]
                fn entry() {
                    seen = old();
                }

                /// A match.
                match event {
                    /// An arm.
                    #[expect(deprecated)]
                    Go { by } if by == old() => {
                        ctx.Total = seen + old();
                        Second
                    }
                }
            }

            #[allow(deprecated)]
            fn Second() {
                #[initial]
                fn Inner(#[default(old())] by: u8) {
                    fn exit() {
                        ctx.Total += old();
                    }

                    /// A choice.
                    if old() == by {
                        Third { by: old() }
                    }
                }
            }

            #[terminal]
            fn Third(by: u8);
        );

        let mut machine = Noted { Total: 0 }.start();
        assert_eq!(after(&mut machine, NotedEvent::Go { by: 1 }), "Third");
        assert_eq!(machine.context().Total, 3);
    }
}

#[test]
fn any_expression_can_be_a_guard_or_an_action() {
    #[derive(PartialEq)]
    struct Point {
        x: u8,
    }

    machine!(
        struct Mixed(u8);

        enum MixedEvent {
            A,
            B,
            C,
            D,
            E,
            F { n: u8 },
        }

        #[initial]
        fn Going() {
            match event {
                A if Point { x: ctx.0 } == Point { x: 0 } => ctx.0 += 1,
                B if match ctx.0 {
                    1 => true,
                    2 => false,
                    _ => ctx.0 > 9,
                } =>
                {
                    for step in 1..3 {
                        ctx.0 += step
                    }
                }
                C => match ctx.0 {
                    4 => ctx.0 += 1,
                    _ => ctx.0 = 0,
                },
                D => {
                    if ctx.0 == 5 {
                        ctx.0 += 1
                    } else {
                        ctx.0 = 0
                    }
                }
                E => {
                    ctx.0 += std::collections::HashMap::<u8, u8>::from([(1, 2)])
                        .into_iter()
                        .fold(0, |a, (b, c)| a + b + c)
                }
                F { n: 0 } => unreachable!("never sent"),
                F { n: 1 } => (),
                F { n } => {
                    'search: loop {
                        if n > 1 {
                            break 'search;
                        }
                    }
                    Done
                }
            }
        }

        #[terminal]
        fn Done();
    );

    use MixedEvent::*;
    let mut machine = Mixed(0).start();
    for event in [A, B, C, D, E, F { n: 1 }, F { n: 2 }] {
        after(&mut machine, event);
    }
    assert_eq!((machine.context().0, machine.is_finished()), (9, true));
}

#[test]
fn a_results_guard_runs_only_if_its_pattern_matches() {
    machine!(
        struct Scores(Vec<u8>);

        trait ScoresActors {
            async fn score(&self) -> Result<u8, u8>;
        }

        #[initial]
        fn Scoring() {
            match score().await {
                Ok(_) if ctx.0[0] > 1 => Scoring,
                Ok(n) | Err(n) => Scored { n },
            }
        }

        #[terminal]
        fn Scored(n: u8);
    );

    let mut machine = Scores(Vec::new()).start();
    let reply = serde_json::json!({ "visit": machine.pending()[0].id, "result": { "Err": 4 } });
    let reply = Input::from_json(&reply, &machine).unwrap();
    machine
        .step(reply, std::time::SystemTime::UNIX_EPOCH)
        .unwrap();
    assert!(matches!(machine.state(), ScoresState::Scored { n: 4 }));
}

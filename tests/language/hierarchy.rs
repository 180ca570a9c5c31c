//! The rules that the recorded traces leave open, and history with data.

use std::time::SystemTime;

use agent_core::machine::{Definition, Input, Move};
use agent_core::{Machine, machine};

/// The states that an event leaves (`-`) and enters (`+`).
fn moves<M: Definition>(machine: &mut Machine<M>, event: M::Event) -> String {
    let step = machine
        .step(Input::Event(event), SystemTime::UNIX_EPOCH)
        .unwrap();
    let moves = step.moves.into_iter().filter_map(|each| match each {
        Move::Exit(state) => Some(format!("-{}", M::chart().states[state].name)),
        Move::Enter(state) => Some(format!("+{}", M::chart().states[state].name)),
        Move::Take(_) => None,
    });
    moves.collect::<Vec<_>>().join(" ")
}

machine!(
    struct Pair;

    enum PairEvent {
        Restart,
        Together,
        Up,
        Jump,
        Finish,
        Pause,
        Resume,
    }

    #[initial]
    #[parallel]
    fn Both() {
        fn Left() {
            #[initial]
            fn L1() {
                match event {
                    Up => Left,
                    Finish => L2,
                }
            }

            #[terminal]
            fn L2();

            match event {
                Restart | Together => Left,
            }
        }

        #[parallel]
        fn Right() {
            fn Inner() {
                #[initial]
                fn R1() {
                    match event {
                        Finish | Together => R2,
                    }
                }

                #[terminal]
                fn R2();
            }
        }

        #[history(deep)]
        fn Before() {}

        match event {
            Jump => R2,
            Pause => Paused,
            done!() => Over,
        }
    }

    fn Paused() {
        match event {
            Resume => Before,
        }
    }

    #[terminal]
    fn Over();
);

#[test]
fn a_region_that_is_named_from_within_restarts_alone() {
    assert_eq!(
        moves(&mut Pair.start(), PairEvent::Restart),
        "-L1 -Left +Left +L1"
    );
    assert_eq!(
        moves(&mut Pair.start(), PairEvent::Up),
        "-L1 -Left +Left +L1"
    );
}

#[test]
fn a_region_that_names_itself_does_not_preempt_another_regions_arm() {
    assert_eq!(
        moves(&mut Pair.start(), PairEvent::Together),
        "-R1 -L1 -Left +Left +L1 +R2"
    );
}

#[test]
fn a_parallel_state_that_names_a_state_inside_it_moves_only_that_region() {
    assert_eq!(moves(&mut Pair.start(), PairEvent::Jump), "-R1 +R2");
}

#[test]
fn a_parallel_state_is_done_once_when_all_its_regions_are() {
    let together = moves(&mut Pair.start(), PairEvent::Finish);
    assert_eq!(
        together,
        "-R1 -L1 +L2 +R2 -R2 -Inner -Right -L2 -Left -Both +Over"
    );

    let mut machine = Pair.start();
    machine.send(PairEvent::Jump).unwrap();
    assert!(!machine.is_finished());
    machine.send(PairEvent::Finish).unwrap();
    assert!(machine.is_finished());
}

#[test]
fn history_of_a_parallel_state_restores_every_region() {
    let mut machine = Pair.start();
    machine.send(PairEvent::Jump).unwrap();
    machine.send(PairEvent::Pause).unwrap();
    let mut machine = Machine::<Pair>::restore(machine.snapshot().unwrap()).unwrap();
    machine.send(PairEvent::Resume).unwrap();
    assert_eq!(machine.to_string(), "L1, R2");
}

machine!(
    #[derive(Clone, Debug, PartialEq)]
    struct Book;

    enum BookEvent {
        Open { title: String },
        Turn,
        Shut,
        Deep,
        Shallow,
        Back,
    }

    #[initial]
    fn Shelved() {
        match event {
            Deep => Page,
            Shallow => Chapter,
        }
    }

    fn Reading() {
        #[initial]
        fn Cover() {}

        fn Text(title: String) {
            #[initial]
            fn At(#[default(1)] page: u32) {
                match event {
                    Turn => page += 1,
                }
            }
        }

        #[history(deep)]
        fn Page() {
            Cover
        }

        #[history]
        fn Chapter() {
            Text {
                title: "preface".into(),
            }
        }

        match event {
            Open { title } => Text { title },
            Shut => Shelved,
            Back => Page,
        }
    }
);

fn text(title: &str, page: u32) -> BookState {
    let state = BookTextState::At { page };
    BookState::Reading {
        state: BookReadingState::Text {
            title: title.into(),
            state,
        },
    }
}

fn shut_on_page_two() -> Machine<Book> {
    let mut machine = Book.start();
    for event in [
        BookEvent::Deep,
        BookEvent::Open {
            title: "one".into(),
        },
        BookEvent::Turn,
        BookEvent::Shut,
    ] {
        machine.send(event).unwrap();
    }
    machine
}

#[test]
fn history_restores_states_with_the_data_they_had() {
    let saved = Machine::restore(shut_on_page_two().snapshot().unwrap()).unwrap();
    for machine in [shut_on_page_two(), saved] {
        let (mut deep, mut shallow) = (machine.clone(), machine);
        deep.send(BookEvent::Deep).unwrap();
        shallow.send(BookEvent::Shallow).unwrap();
        assert_eq!(
            (deep.state(), shallow.state()),
            (&text("one", 2), &text("one", 1))
        );
    }
}

#[test]
fn history_that_has_nothing_to_restore_enters_its_default() {
    let mut machine = Book.start();
    machine.send(BookEvent::Shallow).unwrap();
    assert_eq!(*machine.state(), text("preface", 1));
}

#[test]
fn history_named_from_inside_its_parent_restores_the_last_visit_and_keeps_the_parent() {
    let mut machine = shut_on_page_two();
    machine.send(BookEvent::Deep).unwrap();
    machine
        .send(BookEvent::Open {
            title: "two".into(),
        })
        .unwrap();
    assert_eq!(moves(&mut machine, BookEvent::Back), "-At -Text +Text +At");
    assert_eq!(*machine.state(), text("one", 2));
}

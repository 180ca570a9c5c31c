//! Data that lives in states, and who may move it.

use agent_core::machine;

/// Neither `Clone` nor serialisable.
#[derive(Debug, PartialEq)]
struct Ticket(u32);

machine!(
    #[derive(Debug, PartialEq)]
    #[machine(serde = false)]
    struct Desk {
        log: Vec<String>,
        first_try: u32,
    }

    enum DeskEvent {
        #[host]
        Open {
            ticket: Ticket,
        },
        Note {
            text: String,
        },
        Escalate,
        Close,
    }

    #[initial]
    fn Idle() {
        match event {
            Open { ticket } => Working { ticket },
        }
    }

    fn Working(ticket: Ticket, #[default] notes: Vec<String>) {
        fn entry() {
            notes.push(format!("opened {ticket:?}"));
        }

        fn exit() {
            notes.push("left".into());
        }

        #[initial]
        fn Junior(#[default(ctx.first_try)] tries: u32) {
            match event {
                Escalate if tries < 2 => tries += 1,
                Escalate => Senior { notes: notes.len() },
            }
        }

        fn Senior(notes: usize) {
            fn entry() {
                ctx.log.push(format!("{notes} notes on {}", ticket.0));
            }
        }

        match event {
            Note { text } => notes.push(text),
            Close => Closed { ticket, notes },
        }
    }

    #[terminal]
    fn Closed(ticket: Ticket, notes: Vec<String>);
);

#[test]
fn data_moves_from_an_event_through_states_to_the_output() {
    let mut machine = Desk {
        log: Vec::new(),
        first_try: 1,
    }
    .start();
    machine.send(DeskEvent::Open { ticket: Ticket(7) }).unwrap();
    machine
        .send(DeskEvent::Note {
            text: "called".into(),
        })
        .unwrap();
    machine.send(DeskEvent::Escalate).unwrap();
    assert!(matches!(
        machine.state(),
        DeskState::Working {
            state: DeskWorkingState::Junior { tries: 2 },
            ..
        }
    ));
    machine.send(DeskEvent::Escalate).unwrap();
    machine.send(DeskEvent::Close).unwrap();

    let (desk, state) = machine.into_parts();
    assert_eq!(desk.log, ["2 notes on 7"]);
    let notes = ["opened Ticket(7)", "called", "left"]
        .map(String::from)
        .into();
    assert_eq!(
        state,
        DeskState::Closed {
            ticket: Ticket(7),
            notes
        }
    );
}

#[test]
fn a_machine_without_serde_still_has_tools_and_says_why_it_has_no_snapshot() {
    let mut machine = Desk {
        log: Vec::new(),
        first_try: 0,
    }
    .start();
    machine.send(DeskEvent::Open { ticket: Ticket(1) }).unwrap();
    assert_eq!(machine.tools().len(), 3);
    assert!(
        machine
            .snapshot()
            .unwrap_err()
            .to_string()
            .contains("serde = false")
    );
}

machine!(
    #[derive(Default, Clone, Debug, PartialEq)]
    struct Crew {
        heard: Vec<String>,
    }

    enum CrewEvent {
        Say { words: String },
        Leave,
    }

    #[initial]
    #[parallel]
    fn Aboard(#[default("log".to_owned())] book: String) {
        fn Loop(#[default] said: Vec<String>) {
            #[initial]
            fn Listening() {
                match event {
                    Say { words } => said.push(words),
                    Leave => Ashore { book, said },
                }
            }
        }

        fn Radio(#[default] said: usize) {
            match event {
                Say { mut words } => {
                    said += 1;
                    words.push('!');
                    ctx.heard.push(words);
                }
                Leave => ctx.heard.push(format!("{book} after {said}")),
            }
        }
    }

    #[terminal]
    fn Ashore(book: String, said: Vec<String>);
);

#[test]
fn regions_each_get_the_payload_and_keep_their_own_data() {
    let mut machine = Crew::default().start();
    machine
        .send(CrewEvent::Say {
            words: "ahoy".into(),
        })
        .unwrap();
    let expected = CrewState::Aboard {
        book: "log".into(),
        loop_said: vec!["ahoy".into()],
        loop_: CrewLoopState::Listening,
        radio_said: 1,
    };
    assert_eq!(*machine.state(), expected);
    assert_eq!(machine.context().heard, ["ahoy!"]);
    assert_eq!(machine.state().to_string(), "Listening, Radio");
}

#[test]
fn an_arm_that_stays_sees_its_data_before_another_region_moves_that_away() {
    let mut machine = Crew::default().start();
    machine.send(CrewEvent::Leave).unwrap();
    assert_eq!(machine.context().heard, ["log after 0"]);
    assert!(matches!(machine.state(), CrewState::Ashore { book, .. } if book == "log"));
}

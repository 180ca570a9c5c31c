//! Guards, their reasons, and which events they leave on offer.

use agent_core::machine;
use agent_core::machine::TransitionError;

use crate::accepted;

machine!(
    #[derive(Clone)]
    struct Till {
        limit: u32,
        open: bool,
        prices: Vec<u32>,
    }

    #[derive(Debug, PartialEq)]
    enum TillEvent {
        Propose { cents: u32, note: String },
        Pick { index: usize },
        Raise { limit: u32 },
        Tip { percent: u8 },
        Close,
        Reopen,
    }

    #[initial]
    fn Deciding(#[default(5)] floor: u32) {
        match event {
            #[reason = "{cents} is not from {floor} to {ctx.limit:>3}"]
            Propose { cents, note } if cents <= ctx.limit && cents >= floor && ctx.open => {
                Proposed { note }
            }
            Pick { index } if ctx.prices[index] > 0 => {}
            Raise { limit } if ctx.limit < 100 => ctx.limit = limit,
            Tip { percent: 10 | 15 } => {}
            #[reason = "it is closed already"]
            Close if ctx.open => ctx.open = false,
        }
    }

    fn Proposed(note: String) {
        match event {
            Reopen if note.is_empty() => Deciding,
        }
    }
);

fn till() -> Till {
    Till {
        limit: 50,
        open: true,
        prices: vec![3],
    }
}

#[test]
fn a_refusal_says_why_hands_the_event_back_and_changes_nothing() {
    let mut machine = till().start();
    let before = machine.snapshot().unwrap();
    let event = || TillEvent::Propose {
        cents: 70,
        note: "n".into(),
    };
    let Err(TransitionError::Refused {
        refusal,
        event: back,
    }) = machine.send(event())
    else {
        panic!("not refused");
    };
    assert_eq!(refusal.reason(), Some("70 is not from 5 to  50"));
    assert_eq!(back, event());
    assert_eq!(machine.snapshot().unwrap(), before);
}

#[test]
fn a_refusal_without_a_reason_quotes_the_rule() {
    let machine = till().start();
    let why = |event| machine.check(&event).unwrap_err().to_string();
    assert_eq!(
        why(TillEvent::Tip { percent: 1 }),
        "Tip is refused in Deciding: it needs `Tip { percent: 10 | 15 }`"
    );
    assert_eq!(
        why(TillEvent::Reopen),
        "Reopen is refused: Deciding does not take it"
    );
}

#[test]
fn an_event_is_accepted_unless_it_is_refused_whatever_its_payload() {
    let mut machine = till().start();
    assert_eq!(
        accepted(&machine),
        ["Propose", "Pick", "Raise", "Tip", "Close"]
    );
    machine.send(TillEvent::Raise { limit: 100 }).unwrap();
    machine.send(TillEvent::Close).unwrap();
    assert_eq!(accepted(&machine), ["Pick", "Tip"]);
    assert_eq!(machine.tools().len(), 2);

    let withheld: Vec<String> = machine
        .offer()
        .withheld
        .iter()
        .map(ToString::to_string)
        .collect();
    let expected = [
        "Propose is refused in Deciding: it needs `cents <= ctx.limit && cents >= floor && ctx.open`",
        "Raise is refused in Deciding: it needs `ctx.limit < 100`",
        "Close is refused in Deciding: it is closed already",
    ];
    assert_eq!(withheld, expected);
}

#[test]
fn the_list_before_guards_is_a_constant() {
    const DECIDING: &[&str] = TillState::Deciding { floor: 0 }.accepts();
    assert_eq!(DECIDING, ["Propose", "Pick", "Raise", "Tip", "Close"]);
}

#[test]
fn a_guard_that_panics_on_a_payload_only_refuses_it() {
    let mut machine = till().start();
    assert!(!machine.can(&TillEvent::Pick { index: 9 }));
    assert!(matches!(
        machine.send(TillEvent::Pick { index: 9 }),
        Err(TransitionError::Refused { .. })
    ));
    machine.send(TillEvent::Pick { index: 0 }).unwrap();
}

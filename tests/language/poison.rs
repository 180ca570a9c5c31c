//! Steps that do not finish.

use agent_core::machine;
use agent_core::machine::{Poison, SETTLE_LIMIT, SnapshotError, TransitionError};

use crate::accepted;

machine!(
    #[derive(Default)]
    struct Fragile {
        turns: usize,
    }

    enum FragileEvent {
        Divide { by: usize },
        Spin { turns: usize },
        Echo,
    }

    #[initial]
    fn Ready() {
        match event {
            Divide { by } => ctx.turns /= by,
            Spin { turns } => {
                ctx.turns = turns;
                Spinning
            }
            Echo => raise!(Echo),
        }
    }

    fn Spinning() {
        if ctx.turns > 0 {
            ctx.turns -= 1;
            Spinning
        } else {
            Ready
        }
    }
);

#[test]
fn a_panic_in_an_action_poisons_the_machine_and_later_calls_say_so() {
    let mut machine = Fragile::default().start();
    let poison = Poison::Panicked("attempt to divide by zero".into());
    for by in [0, 1] {
        let error = machine.send(FragileEvent::Divide { by }).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the machine is poisoned: a step panicked: attempt to divide by zero"
        );
        assert!(matches!(error, TransitionError::Poisoned(cause) if cause == poison));
    }
    assert_eq!(machine.snapshot(), Err(SnapshotError::Poisoned(poison)));
    assert!(machine.is_poisoned() && !machine.is_finished() && !machine.can(&FragileEvent::Echo));
    assert!(accepted(&machine).is_empty() && machine.tools().is_empty());
}

#[test]
fn a_step_settles_within_the_limit_or_poisons_the_machine() {
    let spin = |turns| {
        Fragile::default()
            .start()
            .send(FragileEvent::Spin { turns })
    };
    assert!(spin(SETTLE_LIMIT - 1).is_ok());
    assert!(matches!(
        spin(SETTLE_LIMIT),
        Err(TransitionError::Poisoned(Poison::Unsettled(_)))
    ));

    let echo = Fragile::default().start().send(FragileEvent::Echo);
    assert!(
        matches!(echo, Err(TransitionError::Poisoned(Poison::Unsettled(state))) if state == "Ready")
    );
}

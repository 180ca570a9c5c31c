//! `explore` has one clock: what it tries and what it steps see the same `now!()`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use agent_core::machine;
use agent_core::testing::{ExploreError, explore, follow};

use crate::explore::fault;

const DAY: Duration = Duration::from_secs(24 * 3600);

machine!(
    #[derive(Clone)]
    pub struct Embargo {
        pub takes_notes: bool,
    }

    pub enum EmbargoEvent {
        Scoop,
        Publish,
        Note { text: String },
    }

    // Each guard holds at one instant, so none does by the system clock.
    #[initial]
    fn Held(#[default(now!())] since: SystemTime) {
        match event {
            Scoop if now!() == since => Scooped { at: now!() },
            Publish if now!() == since + DAY => Published { at: now!() },
            Note { .. } if ctx.takes_notes && now!() == since + DAY => {}
            after!(DAY) => {}
        }
    }

    #[terminal]
    fn Scooped(at: SystemTime);

    #[terminal]
    fn Published(at: SystemTime);
);

const PLAIN: Embargo = Embargo { takes_notes: false };

#[test]
fn a_guard_on_the_time_is_tried_at_the_time_of_the_search() {
    let report = explore(PLAIN).run().unwrap();
    assert_eq!((report.states, report.paths), (4, Some(2)), "{report}");
    assert!(report.coverage.missed_states().is_empty(), "{report}");
}

#[test]
fn an_event_with_no_sample_is_missed_at_the_time_of_the_search() {
    let error = explore(Embargo { takes_notes: true }).run().unwrap_err();
    assert!(matches!(error, ExploreError::NoEvents("Note")), "{error}");
}

#[test]
fn the_machine_starts_in_2030_and_a_path_replays_on_the_same_clock() {
    let is_secret =
        |it: &agent_core::Machine<Embargo>| !matches!(it.state(), EmbargoState::Published { .. });
    let found = fault(explore(PLAIN).invariant("it stays secret", is_secret).run());
    let EmbargoState::Published { at } = *follow(PLAIN, &found.path()).unwrap().state() else {
        panic!("{found}")
    };
    assert_eq!(at, UNIX_EPOCH + Duration::from_secs(1_893_456_000) + DAY);
}

//! What `explore` finds, and what it says when it cannot be sure.

use agent_core::machine;
use agent_core::testing::{Counterexample, Exploration, ExploreError, Fault, explore, follow};

#[track_caller]
pub fn fault(result: Result<Exploration, ExploreError>) -> Counterexample {
    match result {
        Err(ExploreError::Found(found)) => *found,
        other => panic!("expected a fault, and got {other:?}"),
    }
}

machine!(
    #[derive(Clone, Default)]
    pub struct Till {
        pub limit: u32,
        pub paid: u32,
        pub notes: Vec<String>,
        pub chatty: bool,
        pub may_reopen: bool,
    }

    pub enum TillEvent {
        Pay {
            cents: u32,
        },
        Split {
            ways: u32,
        },
        Chat,
        Close,
        #[host]
        Reopen,
        #[host]
        Archive,
    }

    #[initial]
    fn Open() {
        match event {
            Pay { cents } if ctx.paid < ctx.limit => ctx.paid += cents,
            Split { ways } if ctx.paid > 20 => ctx.paid /= ways,
            Chat if ctx.chatty => ctx.notes.push("\"#".into()),
            Close if ctx.paid % 7 != 6 => Closed,
        }
    }

    fn Closed() {
        match event {
            Reopen if ctx.may_reopen => Open,
            Archive => Archived,
        }
    }

    #[terminal]
    fn Archived();
);

fn till(limit: u32) -> Till {
    Till {
        limit,
        ..Till::default()
    }
}

fn payments(amounts: &[u32]) -> impl Iterator<Item = TillEvent> {
    amounts.iter().map(|&cents| TillEvent::Pay { cents })
}

#[test]
fn a_broken_invariant_gives_the_shortest_path_and_it_replays() {
    let explorer = explore(till(10)).events(payments(&[1, 4]));
    let found = fault(
        explorer
            .invariant("within the limit", |it| it.context().paid <= 10)
            .run(),
    );
    assert_eq!(found.fault, Fault::Invariant("within the limit".into()));
    assert_eq!(found.inputs.len(), 3);
    let printed = found.to_string();
    assert!(
        printed.contains(r#"3. a model sends {"type":"Pay","cents":4}: Open"#),
        "{printed}"
    );
    assert!(printed.contains(&found.path()));
    assert_eq!(follow(till(10), &found.path()).unwrap().context().paid, 12);

    let error = follow(till(4), &found.path()).unwrap_err().to_string();
    assert!(
        error.contains("step 2") && error.contains("Pay is refused"),
        "{error}"
    );
    assert!(matches!(
        follow(till(4), "Pay"),
        Err(ExploreError::NotAPath(_))
    ));
}

#[test]
fn an_invariant_is_checked_at_the_start() {
    let found = fault(explore(till(0)).invariant("never", |_| false).run());
    assert!(found.inputs.is_empty());
}

#[test]
fn a_state_whose_guards_all_refuse_is_stuck() {
    let found = fault(explore(till(5)).events(payments(&[3])).run());
    assert_eq!((found.fault, found.inputs.len()), (Fault::Stuck, 2));
}

#[test]
fn a_state_that_can_move_but_never_finish_is_stuck() {
    let chatty = Till {
        chatty: true,
        ..till(5)
    };
    let explorer = explore(chatty)
        .events(payments(&[3]))
        .context_key(|it| it.paid);
    let found = fault(explorer.max_decisions(None).run());
    assert_eq!((found.fault, found.inputs.len()), (Fault::CannotFinish, 2));
}

#[test]
fn a_panic_is_a_fault_with_its_path() {
    let explorer = explore(till(1)).events(payments(&[21]));
    let found = fault(explorer.events([TillEvent::Split { ways: 0 }]).run());
    assert!(found.to_string().contains("divide by zero"), "{found}");
    assert!(follow(till(1), &found.path()).unwrap().is_poisoned());
}

#[test]
fn a_cycle_of_the_models_is_a_fault_and_one_through_the_host_is_not() {
    let found = fault(explore(till(1)).events(payments(&[0])).run());
    assert_eq!(
        (found.fault, found.inputs.len(), found.loop_start),
        (Fault::Endless, 1, Some(0))
    );

    let report = explore(Till {
        may_reopen: true,
        ..till(0)
    })
    .run()
    .unwrap();
    assert!(report.complete && !report.always_ends);
    assert_eq!((report.paths, report.most_decisions), (None, None));
}

#[test]
fn a_loop_that_grows_the_context_is_found_without_a_deep_search() {
    let chatty = Till {
        chatty: true,
        ..till(0)
    };
    let found = fault(explore(chatty).max_states(10).max_decisions(9).run());
    assert_eq!((found.inputs.len(), found.loop_start), (1, Some(0)));
    assert_eq!(found.fault, Fault::TooManyDecisions(9));
}

#[test]
fn a_search_that_hits_its_bound_says_so() {
    let chatty = Till {
        chatty: true,
        ..till(0)
    };
    let report = explore(chatty)
        .max_decisions(None)
        .max_states(50)
        .run()
        .unwrap();
    assert_eq!(
        (report.complete, report.always_ends, report.states),
        (false, false, 50)
    );
    assert!(report.to_string().starts_with("incomplete"));
}

#[test]
fn large_states_use_up_the_bound_sooner() {
    let notes = vec!["x".repeat(5000)];
    let explorer = explore(Till {
        chatty: true,
        notes,
        ..till(0)
    });
    let report = explorer.max_decisions(None).max_states(500).run().unwrap();
    assert!(
        !report.complete && (40..60).contains(&report.states),
        "{report}"
    );
}

#[test]
fn paths_that_meet_are_counted_without_being_walked() {
    // From each rung a model can stop, step or leap.
    let mut paths = [1u128; 62];
    (0..60)
        .rev()
        .for_each(|at| paths[at] = 1 + paths[at + 1] + paths[at + 2]);
    let report = explore(Ladder::default()).run().unwrap();
    assert_eq!(
        (report.paths, report.most_decisions),
        (Some(paths[0]), Some(61))
    );
    assert!(report.always_ends && report.coverage.is_full() && paths[0] > 1_000_000);
}

machine!(
    #[derive(Clone, Default)]
    pub struct Ladder {
        pub rung: u32,
    }

    pub enum LadderEvent {
        Step,
        Leap,
        Stop,
    }

    #[initial]
    fn Climbing() {
        match event {
            Step if ctx.rung < 60 => ctx.rung += 1,
            Leap if ctx.rung < 60 => ctx.rung += 2,
            Stop => Stopped,
        }
    }

    #[terminal]
    fn Stopped();
);

#[test]
fn the_report_lists_the_arms_that_no_path_took() {
    let report = explore(till(0)).run().unwrap();
    let missed = report.coverage.missed_arms();
    assert_eq!(missed.len(), 4, "{report}");
    assert_eq!(missed[3], "Closed --Reopen--> Open if ctx.may_reopen");
    assert!(report.coverage.missed_states().is_empty() && !report.coverage.is_full());
}

#[test]
fn an_event_with_no_sample_is_an_error_once_the_machine_would_take_it() {
    let error = explore(till(1)).events(payments(&[21])).run().unwrap_err();
    assert!(matches!(error, ExploreError::NoEvents("Split")), "{error}");
}

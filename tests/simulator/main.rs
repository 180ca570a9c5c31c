//! Plays the run engine against seeded misfortune: crashes, pauses past the lease, commits that fail
//! or whose outcome is unknown, dropped calls, a moving clock, deploys and migrations. One to three
//! processes share the run, which has an actor, a decision, timers and a declared agent.
//!
//! `SIM_STEPS=1000000` plays longer, and `SIM_SEED=7` plays the one life that a failure names, and
//! says what happens in it.

mod agent;
mod database;
mod fleet;
mod inputs;
mod process;
mod shop;
mod task;
mod world;

use std::collections::BTreeSet;

use fleet::Fleet;
use world::World;

/// The inputs in the life of one run.
const LIFE: u64 = 300;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(
        text.trim()
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a number")),
    )
}

/// One run from its start, through a rolling deploy with a migration, to its end.
fn live(mut world: World, processes: usize, inputs: u64) -> World {
    let deploys = Vec::from_iter((0..processes).map(|_| world.random.u64(..inputs)));
    let mut fleet = Fleet::start(&mut world, processes);
    for input in 0..inputs {
        (0..processes)
            .filter(|&process| deploys[process] == input)
            .for_each(|process| fleet.deploy(process));
        fleet.suffer();
    }
    fleet.finish();
    world
}

#[test]
fn nothing_acknowledged_is_lost_nothing_finished_runs_again_and_every_run_ends() {
    let seeds = match setting("SIM_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("SIM_STEPS").unwrap_or(18_000).div_ceil(LIFE),
    };
    let mut seen = BTreeSet::new();
    for seed in seeds.clone() {
        seen.append(&mut live(World::new(seed), 1 + seed as usize % 3, LIFE).seen);
    }
    let hard_cases = [
        "a letter",
        "a lost race",
        "a summary",
        "a takeover",
        "an approved call",
        "an unknown outcome",
        "steering",
    ];
    assert!(
        seeds.count() < 60 || seen == hard_cases.into(),
        "the lives held only {seen:?}"
    );
}

#[test]
fn with_no_fault_three_processes_do_nothing_twice() {
    for seed in 0..10 {
        let world = live(World::new(seed).with_one_crash(u64::MAX), 3, LIFE);
        assert!(!world.seen.contains("an unknown outcome") && !world.seen.contains("a takeover"));
    }
}

#[test]
fn a_crash_at_any_one_action_loses_nothing() {
    let calm = |seed, crash_at| World::new(seed).with_one_crash(crash_at);
    for (seed, processes) in [(0, 1), (1, 2)] {
        let actions = live(calm(seed, u64::MAX), processes, 50).actions;
        assert!(actions > 50);
        for crash_at in 0..actions {
            live(calm(seed, crash_at), processes, 50);
        }
    }
}

//! Plays the run engine against seeded misfortune: crashes, commits that fail or whose outcome is
//! unknown, dropped calls, a moving clock, deploys and migrations.
//!
//! `SIM_STEPS=1000000` plays longer, and `SIM_SEED=7` plays the one life that a failure names.

mod process;
mod shop;
mod task;
mod world;

use process::Process;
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

/// One run from its start, through a migration, to its end. Gives how many actions it took.
fn live(mut world: World, inputs: u64) -> u64 {
    let before_migration = world.random.u64(..inputs);
    Process::<shop::first::Shop>::start(&mut world).suffer(before_migration);
    let mut process = Process::<shop::second::Shop>::start(&mut world);
    process.suffer(inputs - before_migration);
    process.finish();
    world.actions
}

#[test]
fn nothing_acknowledged_is_lost_nothing_finished_runs_again_and_every_run_ends() {
    let seeds = match setting("SIM_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("SIM_STEPS").unwrap_or(15_000).div_ceil(LIFE),
    };
    for seed in seeds {
        live(World::new(seed), LIFE);
    }
}

#[test]
fn a_crash_at_any_one_action_loses_nothing() {
    let calm = |seed, crash_at| World::new(seed).with_one_crash(crash_at);
    for seed in 0..2 {
        let actions = live(calm(seed, u64::MAX), 60);
        assert!(actions > 60);
        for crash_at in 0..actions {
            live(calm(seed, crash_at), 60);
        }
    }
}

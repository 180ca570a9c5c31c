//! Our side of the `send` rows.

use agent_core::machine;
use bench_send::{Job, JobEvent};
use bench_work::send::{Trail, measure};

machine!(
    #[derive(Default)]
    struct Player {
        #[serde(skip)]
        trail: Trail,
    }

    #[derive(Clone, Copy)]
    enum PlayerEvent {
        Power,
        Play,
        Pause,
        Speed,
    }

    #[initial]
    fn Off() {
        fn entry() {
            ctx.trail.mark(1);
        }
        fn exit() {
            ctx.trail.mark(2);
        }
        match event {
            Power => Normal,
        }
    }

    fn On() {
        fn entry() {
            ctx.trail.mark(3);
        }
        fn exit() {
            ctx.trail.mark(4);
        }
        match event {
            Power => Off,
        }

        #[initial]
        fn Playing() {
            fn entry() {
                ctx.trail.mark(5);
            }
            fn exit() {
                ctx.trail.mark(6);
            }
            match event {
                Pause => Paused,
            }

            #[initial]
            fn Normal() {
                fn entry() {
                    ctx.trail.mark(7);
                }
                fn exit() {
                    ctx.trail.mark(8);
                }
                match event {
                    Speed => Fast,
                }
            }

            fn Fast() {
                fn entry() {
                    ctx.trail.mark(9);
                }
                fn exit() {
                    ctx.trail.mark(10);
                }
                match event {
                    Speed => Normal,
                    Play => Normal,
                }
            }
        }

        fn Paused() {
            fn entry() {
                ctx.trail.mark(11);
            }
            fn exit() {
                ctx.trail.mark(12);
            }
            match event {
                Play => Normal,
                Speed => Fast,
            }
        }
    }
);

fn flat() {
    use JobEvent::{Pause, Start, Stop, Tick};
    measure(
        [Start, Tick, Pause, Stop],
        || Job::default().start(),
        |job, event| _ = job.send(event),
        |job| format!("{job} {}", job.context().ticks),
    );
}

fn nested() {
    use PlayerEvent::{Pause, Play, Power, Speed};
    measure(
        [Power, Play, Pause, Speed],
        || Player::default().start(),
        |player, event| _ = player.send(event),
        |player| player.context().trail.0.to_string(),
    );
}

fn main() {
    match bench_work::task().as_str() {
        "flat" => flat(),
        "nested" => nested(),
        task => panic!("no task {task}"),
    }
}

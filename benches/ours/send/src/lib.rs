//! The flat machine, which the heap row uses too.

use agent_core::machine;

machine!(
    #[derive(Default)]
    pub struct Job {
        pub ticks: u32,
    }

    #[derive(Clone, Copy)]
    pub enum JobEvent {
        Start,
        Tick,
        Pause,
        Stop,
    }

    #[initial]
    fn Idle() {
        match event {
            Start => Running,
        }
    }

    fn Running() {
        match event {
            Tick => ctx.ticks += 1,
            Pause => Paused,
            Stop if ctx.ticks.is_multiple_of(2) => Stopped,
        }
    }

    fn Paused() {
        match event {
            Start => Running,
            Stop => Stopped,
        }
    }

    fn Stopped() {
        match event {
            Start => Idle,
        }
    }
);

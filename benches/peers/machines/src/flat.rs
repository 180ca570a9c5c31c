//! The flat machine in statig.

use statig::prelude::*;

use crate::{EVENTS, Event};

#[derive(Default)]
struct Job {
    ticks: u32,
}

#[state_machine(initial = "State::idle()", state(derive(Debug)))]
impl Job {
    #[state]
    fn idle(event: &Event) -> Outcome<State> {
        match event {
            Event::Start => Transition(State::running()),
            _ => Handled,
        }
    }

    #[state]
    fn running(&mut self, event: &Event) -> Outcome<State> {
        match event {
            Event::Tick => {
                self.ticks += 1;
                Handled
            }
            Event::Pause => Transition(State::paused()),
            Event::Stop if self.ticks.is_multiple_of(2) => Transition(State::stopped()),
            _ => Handled,
        }
    }

    #[state]
    fn paused(event: &Event) -> Outcome<State> {
        match event {
            Event::Start => Transition(State::running()),
            Event::Stop => Transition(State::stopped()),
            _ => Handled,
        }
    }

    #[state]
    fn stopped(event: &Event) -> Outcome<State> {
        match event {
            Event::Start => Transition(State::idle()),
            _ => Handled,
        }
    }
}

pub fn measure() {
    bench_work::send::measure(
        EVENTS,
        // Initialised up front, so that no event pays for the lazy machine's check.
        || Job::default().uninitialized_state_machine().init(),
        |job, event| job.handle(&event),
        |job| format!("{:?} {}", job.state(), job.ticks),
    );
}

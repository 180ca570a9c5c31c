//! The flat machine by hand. A `match` on the pair of state and event was slower than this.

use crate::{EVENTS, Event};

#[derive(Clone, Copy, Debug)]
enum State {
    Idle,
    Running,
    Paused,
    Stopped,
}

struct Job {
    state: State,
    ticks: u32,
}

impl Job {
    fn send(&mut self, event: Event) -> Result<(), Event> {
        match self.state {
            State::Idle => match event {
                Event::Start => self.state = State::Running,
                _ => return Err(event),
            },
            State::Running => match event {
                Event::Tick => self.ticks += 1,
                Event::Pause => self.state = State::Paused,
                Event::Stop if self.ticks.is_multiple_of(2) => self.state = State::Stopped,
                _ => return Err(event),
            },
            State::Paused => match event {
                Event::Start => self.state = State::Running,
                Event::Stop => self.state = State::Stopped,
                _ => return Err(event),
            },
            State::Stopped => match event {
                Event::Start => self.state = State::Idle,
                _ => return Err(event),
            },
        }
        Ok(())
    }
}

pub fn measure() {
    bench_work::send::measure(
        EVENTS,
        || Job {
            state: State::Idle,
            ticks: 0,
        },
        |job, event| _ = job.send(event),
        |job| format!("{:?} {}", job.state, job.ticks),
    );
}

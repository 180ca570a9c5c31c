//! The nested machine in statig.

use bench_work::send::Trail;
use statig::prelude::*;

#[derive(Clone, Copy)]
enum Event {
    Power,
    Play,
    Pause,
    Speed,
}

#[derive(Default)]
struct Player {
    trail: Trail,
}

#[state_machine(initial = "State::off()")]
impl Player {
    #[state(entry_action = "enter_off", exit_action = "exit_off")]
    fn off(event: &Event) -> Outcome<State> {
        match event {
            Event::Power => Transition(State::normal()),
            _ => Handled,
        }
    }

    #[action]
    fn enter_off(&mut self) {
        self.trail.mark(1);
    }

    #[action]
    fn exit_off(&mut self) {
        self.trail.mark(2);
    }

    #[superstate(entry_action = "enter_on", exit_action = "exit_on")]
    fn on(event: &Event) -> Outcome<State> {
        match event {
            Event::Power => Transition(State::off()),
            _ => Handled,
        }
    }

    #[action]
    fn enter_on(&mut self) {
        self.trail.mark(3);
    }

    #[action]
    fn exit_on(&mut self) {
        self.trail.mark(4);
    }

    #[superstate(
        superstate = "on",
        entry_action = "enter_playing",
        exit_action = "exit_playing"
    )]
    fn playing(event: &Event) -> Outcome<State> {
        match event {
            Event::Pause => Transition(State::paused()),
            _ => Super,
        }
    }

    #[action]
    fn enter_playing(&mut self) {
        self.trail.mark(5);
    }

    #[action]
    fn exit_playing(&mut self) {
        self.trail.mark(6);
    }

    #[state(
        superstate = "playing",
        entry_action = "enter_normal",
        exit_action = "exit_normal"
    )]
    fn normal(event: &Event) -> Outcome<State> {
        match event {
            Event::Speed => Transition(State::fast()),
            _ => Super,
        }
    }

    #[action]
    fn enter_normal(&mut self) {
        self.trail.mark(7);
    }

    #[action]
    fn exit_normal(&mut self) {
        self.trail.mark(8);
    }

    #[state(
        superstate = "playing",
        entry_action = "enter_fast",
        exit_action = "exit_fast"
    )]
    fn fast(event: &Event) -> Outcome<State> {
        match event {
            Event::Speed => Transition(State::normal()),
            Event::Play => Transition(State::normal()),
            _ => Super,
        }
    }

    #[action]
    fn enter_fast(&mut self) {
        self.trail.mark(9);
    }

    #[action]
    fn exit_fast(&mut self) {
        self.trail.mark(10);
    }

    #[state(
        superstate = "on",
        entry_action = "enter_paused",
        exit_action = "exit_paused"
    )]
    fn paused(event: &Event) -> Outcome<State> {
        match event {
            Event::Play => Transition(State::normal()),
            Event::Speed => Transition(State::fast()),
            _ => Super,
        }
    }

    #[action]
    fn enter_paused(&mut self) {
        self.trail.mark(11);
    }

    #[action]
    fn exit_paused(&mut self) {
        self.trail.mark(12);
    }
}

pub fn measure() {
    bench_work::send::measure(
        [Event::Power, Event::Play, Event::Pause, Event::Speed],
        || Player::default().uninitialized_state_machine().init(),
        |player, event| player.handle(&event),
        |player| player.trail.0.to_string(),
    );
}

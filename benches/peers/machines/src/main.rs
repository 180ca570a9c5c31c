//! The `send` rows, by hand and in statig.

mod by_hand;
mod flat;
mod nested;

/// The events of the flat machine.
#[derive(Clone, Copy)]
enum Event {
    Start,
    Tick,
    Pause,
    Stop,
}

const EVENTS: [Event; 4] = [Event::Start, Event::Tick, Event::Pause, Event::Stop];

fn main() {
    match bench_work::task().as_str() {
        "by-hand" => by_hand::measure(),
        "flat" => flat::measure(),
        "nested" => nested::measure(),
        task => panic!("no task {task}"),
    }
}

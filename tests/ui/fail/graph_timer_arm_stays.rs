use std::time::Duration;

agent_core::machine!(
    #[derive(Default)]
    struct Countdown {
        ticks: u32,
    }

    #[initial]
    fn Ticking() {
        match event {
            after!(Duration::from_secs(1)) if ctx.ticks == 10 => Launched,
            after!(Duration::from_secs(1)) => ctx.ticks += 1,
        }
    }

    #[terminal]
    fn Launched();
);

fn main() {
    let _ = Countdown::default().start();
}

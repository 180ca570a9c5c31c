agent_core::machine!(
    struct Queue {
        jobs: Vec<u32>,
    }

    enum QueueEvent {
        Next,
        Skip,
    }

    #[initial]
    fn Working(#[default] spare: Vec<u32>) {
        match event {
            Next if ctx.jobs.pop().is_none() => Done,
            Skip if spare.pop().is_none() => Done,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    Queue { jobs: vec![1] }
        .start()
        .send(QueueEvent::Next)
        .unwrap();
}

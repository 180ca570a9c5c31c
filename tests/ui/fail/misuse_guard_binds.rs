agent_core::machine!(
    struct Queue {
        job: Option<u32>,
    }

    enum QueueEvent {
        Next,
    }

    #[initial]
    fn Idle() {
        match event {
            Next if let Some(job) = ctx.job => Working { job },
        }
    }

    #[terminal]
    fn Working(job: u32);
);

fn main() {
    Queue { job: None }.start().send(QueueEvent::Next).unwrap();
}

agent_core::machine!(
    struct Job;

    enum JobEvent {
        Stop,
        Stop,
        #[serde(rename = "Stop")]
        Halt,
    }

    trait JobActors {
        async fn work(&self);
        async fn work(&self);
    }

    #[initial]
    fn Working(#[default] tries: u8, #[default] tries: u8) {
        fn entry() {}
        fn entry() {}
        match work().await {
            () => Done,
        }
        match event {
            Stop | Halt => Done,
        }
    }

    #[terminal]
    fn Done();
);

fn main() {
    Job.start().send(JobEvent::Halt).unwrap();
}

agent_core::machine!(
    struct Checks;

    enum ChecksEvent {
        Flag,
    }

    #[initial]
    #[parallel]
    fn Checking() {
        fn Fraud() {
            match event {
                Flag => Held,
            }
        }
        fn Stock() {
            #[initial]
            fn Counting() {}
            #[terminal]
            fn Held();
        }
    }
);

fn main() {
    Checks.start().send(ChecksEvent::Flag).unwrap();
}

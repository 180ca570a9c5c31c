agent_core::machine!(
    struct Queue<T> {
        items: Vec<T>,
    }

    enum QueueEvent {
        Close,
    }

    #[initial]
    fn Open() {
        match event {
            Close => Closed,
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    let mut queue = Queue { items: vec![1] }.start();
    queue.send(QueueEvent::Close).unwrap();
    assert!(matches!(queue.state(), QueueState::Closed));
}

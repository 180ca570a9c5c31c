//! Private machines of which the program uses little, where dead code would be reported.

use std::collections::BTreeSet;

use machines::machine;

machine!(
    #[machine(handles)]
    struct Lamp {
        seen: BTreeSet<u8>,
    }

    enum LampEvent {
        Press,
        Dim {
            levels: BTreeSet<u8>,
            unread: u8,
        },
        #[allow(unused_event)]
        Spare,
    }

    trait LampActors {
        async fn warm(&self, level: u8) -> u8;

        #[allow(unused_actor)]
        async fn spare(&self);
    }

    #[initial]
    #[tag(dark)]
    fn Off() {
        match event {
            Press => Warming { level: 1 },
            Dim { levels, .. } => ctx.seen = levels,
        }
    }

    fn Warming(level: u8) {
        match warm(level).await {
            _ => Off,
        }
    }
);

mod bare {
    machines::machine!(
        #[machine(serde = false)]
        pub(crate) struct Once;

        #[initial]
        #[terminal]
        fn Over();
    );
}

fn main() {
    let seen = BTreeSet::new();
    assert!(Lamp { seen }.start().can(&LampEvent::Press));
    assert!(bare::Once.start().is_finished());
}

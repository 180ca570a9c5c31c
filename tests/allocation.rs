//! `send`, `can` and the accepted events do not allocate.

use std::time::Duration;

use agent_core::machine;

machine!(
    #[derive(Default)]
    struct Busy {
        count: u64,
    }

    #[derive(Clone, Copy)]
    enum BusyEvent {
        Add { by: u64 },
        Next,
        Pause,
        Resume,
        Nudge,
    }

    trait BusyActors {
        async fn work(&self, count: u64) -> u64;
    }

    #[initial]
    #[parallel]
    #[tag(running)]
    fn Running() {
        fn Counting() {
            #[initial]
            fn Low(#[default] sum: u64) {
                match event {
                    #[reason = "it adds one or two"]
                    Add { by } if by < 3 => sum += by,
                    Next if sum > 1 => High { sum },
                }
            }

            fn High(sum: u64) {
                fn entry() {
                    ctx.count += sum;
                    raise!(Nudge);
                }
                match work(sum).await {
                    _ => Low,
                }
                if ctx.count.is_multiple_of(2) {
                    Counted
                }
                match event {
                    Next => Counted,
                }
            }

            #[terminal]
            fn Counted();
        }

        fn Timing() {
            #[initial]
            fn Ticking() {
                match event {
                    after!(Duration::from_secs(1)) | Nudge => Timed,
                }
            }

            #[terminal]
            fn Timed();
        }

        #[history(deep)]
        fn Before() {}

        match event {
            Pause => Paused,
            done!() => Running,
        }
    }

    fn Paused() {
        match event {
            Resume => Before,
        }
    }
);

#[test]
fn stepping_by_hand_allocates_nothing() {
    use BusyEvent::{Add, Next, Nudge, Pause, Resume};
    let events = [
        Add { by: 1 },
        Add { by: 2 },
        Add { by: 9 },
        Next,
        Pause,
        Resume,
        Nudge,
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut machine = Busy::default().start();
    let (mut taken, mut running) = (0, 0);

    let allocations = allocation_counter::measure(|| {
        for _ in 0..10_000 {
            let event = events[rng.usize(..events.len())];
            let can = machine.can(&event);
            assert!(machine.accepted_events().count() > 0);
            assert_eq!(machine.send(event).is_ok(), can);
            taken += usize::from(can);
            running += usize::from(machine.has_tag(BusyTag::Running));
        }
    });

    assert_eq!(allocations.count_total, 0);
    assert!((1000..9000).contains(&taken) && running > 1000 && machine.context().count > 100);
    let control = allocation_counter::measure(|| drop(std::hint::black_box(Box::new(1))));
    assert_eq!(control.count_total, 1);
}

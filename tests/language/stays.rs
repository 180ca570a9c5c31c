//! Actors' arms that name no state, in machines that cannot hang and so must compile.

use std::convert::Infallible;

use agent_core::{Run, machine};

#[tokio::test]
async fn actors_may_stay_while_a_guard_an_eventless_arm_or_a_raised_event_joins_them() {
    machine!(
        #[derive(Default)]
        struct Join {
            done: u32,
        }

        enum JoinEvent {
            Arrived,
        }

        trait JoinActors {
            async fn left(&self) {}
            async fn right(&self) {}
        }

        #[initial]
        fn ByGuards() {
            match left().await {
                () if ctx.done == 1 => ByEventless,
                () => ctx.done += 1,
            }
            match right().await {
                () if ctx.done == 1 => ByEventless,
                () => ctx.done += 1,
            }
        }

        fn ByEventless() {
            if ctx.done == 3 {
                ByRaising
            }
            match left().await {
                () => ctx.done += 1,
            }
            match right().await {
                () => ctx.done += 1,
            }
        }

        fn ByRaising() {
            match left().await {
                () => raise!(Arrived),
            }
            match event {
                Arrived => Joined,
            }
        }

        #[terminal]
        fn Joined();
    );
    let outcome = Run::new(Join::default().start(), ()).await.unwrap();
    assert!(outcome.is_finished());
}

#[tokio::test]
async fn an_arm_that_panics_does_not_stay() {
    machine!(
        #[machine(serde = false)]
        struct Sure;

        trait SureActors {
            async fn count(&self) -> Result<u8, Infallible> {
                Ok(1)
            }
        }

        #[initial]
        fn Counting() {
            match count().await {
                Ok(1) => Counted,
                Ok(2) => todo!(),
                Ok(other) => {
                    let doubled = u32::from(other) * 2;
                    std::unreachable!("{doubled}");
                }
                Err(never) => match never {},
            }
        }

        #[terminal]
        fn Counted();
    );
    assert!(Run::new(Sure.start(), ()).await.unwrap().is_finished());
}

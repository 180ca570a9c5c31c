fn verdict(score: u8) -> ReviewState {
    if score > 8 {
        ReviewState::Approved
    } else {
        ReviewState::Judging
    }
}

agent_core::machine!(
    struct Review {
        score: u8,
    }

    enum ReviewEvent {
        Decide,
        Skip,
    }

    #[initial]
    fn Judging() {
        match event {
            Decide => verdict(ctx.score),
            Skip => Approved,
        }
    }

    #[terminal]
    fn Approved();
);

fn main() {
    Review { score: 9 }
        .start()
        .send(ReviewEvent::Decide)
        .unwrap();
}

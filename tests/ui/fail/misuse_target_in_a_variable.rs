agent_core::machine!(
    struct Review {
        score: u8,
    }

    enum ReviewEvent {
        Decide,
    }

    #[initial]
    fn Judging() {
        match event {
            Decide => {
                let next = if ctx.score > 8 { Approved } else { Rejected };
                next
            }
        }
    }

    #[terminal]
    fn Approved();

    #[terminal]
    fn Rejected();
);

fn main() {
    Review { score: 9 }
        .start()
        .send(ReviewEvent::Decide)
        .unwrap();
}

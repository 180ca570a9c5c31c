agent_core::machine!(
    struct Review;

    enum ReviewEvent {
        Approve,
        Revise,
    }

    #[initial]
    fn Judging() {
        match event {
            aprove => Approved,
            Revise => Judging,
        }
    }

    #[terminal]
    fn Approved();
);

fn main() {
    Review.start().send(ReviewEvent::Approve).unwrap();
}

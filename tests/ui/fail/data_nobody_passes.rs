agent_core::machine!(
    struct Quiz;

    enum QuizEvent {
        Answer,
    }

    #[initial]
    fn Asking(tries: u8) {
        match event {
            Answer if tries < 3 => Asking { tries: tries + 1 },
            Answer => Over,
        }
    }

    #[terminal]
    fn Over();
);

fn main() {
    Quiz.start().send(QuizEvent::Answer).unwrap();
}

agent_core::machine!(
    struct Shop;

    enum ShopEvent {
        LogIn { user: String },
        Hurry,
        Pay,
    }

    #[initial]
    fn Anonymous() {
        match event {
            LogIn { user } => Known { user },
            Hurry => Paying,
        }
    }

    fn Known(user: String) {
        #[initial]
        fn Paying() {
            match event {
                Pay => Paid,
            }
        }
    }

    #[terminal]
    fn Paid();
);

fn main() {}

//! The simulated machine, in two versions.

use std::cell::Cell;

use agent_core::Failure;
use agent_core::run::Migration;

thread_local! {
    /// What an arm adds to each amount. Changing it stands for the deploy of an edited arm.
    pub static SURCHARGE: Cell<u64> = const { Cell::new(0) };
}

fn fall_over() {
    std::panic::resume_unwind(Box::new("it fell over"));
}

macro_rules! release {
    ($module:ident, $version:literal, $working:ident) => {
        pub mod $module {
            use std::time::Duration;

            use agent_core::Conversation;
            use agent_core::model::Message;

            agent_core::machine!(
                #[machine(version = $version)]
                #[derive(Default)]
                pub struct Shop {
                    /// Each note's number, amount and text.
                    pub notes: Vec<(u64, u64, String)>,
                    /// The visits whose actors have reported, and those that have returned.
                    pub reports: Vec<u64>,
                    pub results: Vec<u64>,
                    pub ticks: u64,
                    pub chat: Conversation,
                }

                pub enum ShopEvent {
                    #[host]
                    Note {
                        number: u64,
                        text: String,
                    },
                    #[host]
                    Order,
                    #[host]
                    Explode,
                    #[host]
                    Interrupt,
                    #[host]
                    Close,
                    Report {
                        visit: u64,
                    },
                    Accept,
                    Redo,
                }

                pub trait ShopActors {
                    async fn work(&self, notes: Vec<(u64, u64, String)>) -> u64 {
                        notes.len() as u64
                    }

                    /// Looks at an order.
                    #[tool(read_only, parallel, label = "look {number}")]
                    async fn look(&self, number: u64) -> u64 {
                        number
                    }

                    /// Gives credit.
                    #[tool(label = "credit {number}")]
                    async fn credit(&self, number: u64) -> u64 {
                        number
                    }

                    /// Pays back.
                    #[tool(needs_approval, label = "refund {number}")]
                    async fn refund(&self, number: u64) -> u64 {
                        number
                    }
                }

                #[initial]
                #[parallel]
                fn Open() {
                    fn Orders() {
                        #[initial]
                        fn Idle() {
                            match event {
                                Order => $working,
                                Close => Closed,
                            }
                        }

                        fn $working() {
                            match work(ctx.notes.clone()).await {
                                visit => {
                                    ctx.results.push(visit);
                                    Judging
                                }
                            }
                            match event {
                                after!(Duration::from_secs(600)) => Idle,
                            }
                        }

                        fn Judging() {
                            match event {
                                Accept => Idle,
                                Redo => $working,
                            }
                        }
                    }

                    fn Desk() {
                        #[initial]
                        fn Helping() {
                            match model!(ctx.chat, "Help.") {
                                look | credit | refund => run!(),
                            }
                            match event {
                                Interrupt => Helping,
                            }
                        }
                    }

                    fn Clock() {
                        #[initial]
                        fn Ticking() {
                            match event {
                                after!(Duration::from_secs(7)) => {
                                    ctx.ticks += 1;
                                    Ticking
                                }
                            }
                        }
                    }

                    match event {
                        Note { number, text } => {
                            ctx.chat.push(Message::user(format!("note {number}")));
                            ctx.notes
                                .push((number, number + super::SURCHARGE.get(), text));
                        }
                        Report { visit } => ctx.reports.push(visit),
                        Explode => {
                            ctx.notes.clear();
                            super::fall_over();
                        }
                    }
                }

                #[terminal]
                fn Closed();
            );
        }
    };
}

release!(first, 1, Working);
release!(second, 2, Packing);

pub fn migrate(old: &mut Migration) -> Result<(), Failure> {
    old.rename_state("Working", "Packing");
    Ok(())
}

//! An approval counts only for what was shown, however it reaches the machine.

use std::time::Duration;

use agent_core::model::{Message, Scripted, Turn};
use agent_core::run::store::MemoryStore;
use agent_core::run::{History, HostEvents, Service};
use agent_core::sqlite::SqliteStore;
use agent_core::{Conversation, Event, Machine, Prompt, Run, Seen, machine};

const WITHIN: Duration = Duration::from_secs(3600);

machine!(
    #[derive(Clone, Debug, Default)]
    #[machine(handles)]
    pub struct Expense {
        payees: Vec<String>,
    }

    #[derive(Debug)]
    pub enum ExpenseEvent {
        Propose {
            cents: u32,
        },
        Amend {
            to: u32,
        },
        Payees {
            names: Vec<String>,
        },
        Withdraw,
        #[host]
        Remind,
        #[host]
        SignOff {
            seen: Seen,
        },
    }

    #[initial]
    fn Deciding() {
        match event {
            Propose { cents } => Waiting { cents },
        }
    }

    fn Waiting(cents: u32) {
        match event {
            SignOff => Paid { cents },
            Amend { to } => cents = to,
            Payees { names } => ctx.payees = names,
            Remind => {}
            Withdraw | after!(WITHIN) => Deciding,
        }
    }

    #[terminal]
    #[only_after(SignOff)]
    fn Paid(cents: u32);
);

use ExpenseEvent::*;

fn payees(names: [&str; 2]) -> ExpenseEvent {
    Payees {
        names: names.map(String::from).into(),
    }
}

fn waiting() -> Machine<Expense> {
    let mut machine = Expense::default().start();
    machine.send(Propose { cents: 100 }).unwrap();
    machine.send(payees(["a", "b"])).unwrap();
    machine
}

fn is_stale(machine: &Machine<Expense>, seen: Seen) -> bool {
    machine
        .check(&SignOff { seen })
        .is_err_and(|it| it.is_out_of_date())
}

#[test]
fn a_change_or_a_new_visit_puts_it_out_of_date_even_if_that_is_undone() {
    for (events, expected) in [
        (vec![Amend { to: 999_999 }], true),
        (vec![Amend { to: 999_999 }, Amend { to: 100 }], true),
        (vec![payees(["b", "a"])], true),
        (vec![Withdraw, Propose { cents: 100 }], true),
        (vec![Remind, Amend { to: 100 }], false),
    ] {
        let mut machine = waiting();
        let (seen, what) = (machine.seen(), format!("{events:?}"));
        events
            .into_iter()
            .for_each(|event| machine.send(event).unwrap());
        assert_eq!(is_stale(&machine, seen), expected, "{what}");
        assert_eq!(machine.send(SignOff { seen }).is_err(), expected, "{what}");
    }
}

#[test]
fn it_is_for_one_run_and_outlives_a_snapshot() {
    let machine = waiting();
    assert!(is_stale(&waiting(), machine.seen()));
    let mut restored = Machine::<Expense>::restore(machine.snapshot().unwrap()).unwrap();
    restored
        .send(SignOff {
            seen: machine.seen(),
        })
        .unwrap();

    let (mut one, mut other) = (machine.clone(), machine);
    one.send(Amend { to: 1 }).unwrap();
    other.send(Amend { to: 2 }).unwrap();
    assert!(is_stale(&other, one.seen()));
}

#[test]
fn in_json_it_is_a_word_that_cannot_be_left_out() {
    let mut machine = waiting();
    let seen = machine.seen();
    let json = |field: &str| ExpenseEvent::from_json(&format!(r#"{{"type": "SignOff"{field}}}"#));
    for field in ["", r#", "seen": null"#, r#", "seen": "0000000000000000""#] {
        let refusal = machine.send(json(field).unwrap()).unwrap_err().to_string();
        assert!(
            refusal.contains("`Seen`") || refusal.contains("seen"),
            "{refusal}"
        );
    }
    assert!(
        json(r#", "seen": "yes""#)
            .unwrap_err()
            .to_string()
            .contains("machine.seen()")
    );
    assert_eq!(
        format!(" {}\n", seen.to_string().to_uppercase()).parse(),
        Ok(seen)
    );
    machine
        .send(json(&format!(r#", "seen": "{seen}""#)).unwrap())
        .unwrap();
}

#[test]
fn a_typed_handle_checks_it_too() {
    let mut machine = waiting();
    let old = machine.seen();
    machine.send(Amend { to: 5 }).unwrap();
    let new = machine.seen();
    assert!(
        machine
            .at(expense_states::Waiting)
            .unwrap()
            .send_sign_off(old)
            .is_err()
    );
    assert!(
        machine
            .at(expense_states::Waiting)
            .unwrap()
            .send_sign_off(new)
            .is_ok()
    );
}

#[tokio::test(start_paused = true)]
async fn a_sign_off_that_is_late_does_not_pay_the_next_proposal() {
    let propose = |cents| Turn::call("send_event_Propose", format!(r#"{{"cents": {cents}}}"#));
    let model = Scripted::new([propose(100), propose(999_999)]);
    let run = Run::new(Expense::default().start(), ()).decide(model, |it| {
        matches!(it.state(), ExpenseState::Deciding).then(|| Prompt::new("Decide."))
    });
    let handle = run.handle();
    tokio::spawn(run.until_finished());
    handle.idle().await.unwrap();
    let seen = handle.read(Machine::seen).await.unwrap();
    tokio::time::sleep(WITHIN + Duration::from_secs(1)).await;
    let refusal = handle.send(SignOff { seen }).await.unwrap_err();
    assert!(refusal.to_string().contains("out of date"), "{refusal}");
    let seen = handle.read(Machine::seen).await.unwrap();
    handle.send(SignOff { seen }).await.unwrap();
}

#[tokio::test]
async fn under_a_service_it_outlives_the_process_and_fits_no_other_run_or_fork() {
    let store = MemoryStore::new();
    let service = || {
        Service::new(store.clone(), |_, machine: Machine<Expense>| {
            Run::new(machine, ())
        })
    };
    let (template, first) = (waiting(), service());
    let one = first.start("one", template.clone()).await.unwrap();
    let other = first.start("other", template).await.unwrap();
    let old = one.read(Machine::seen).await.unwrap();
    assert!(other.send(SignOff { seen: old }).await.is_err());
    one.send(Amend { to: 7 }).await.unwrap();
    one.send(Amend { to: 100 }).await.unwrap();
    let seen = one.read(Machine::seen).await.unwrap();
    drop((one, other, first));

    let history = History::<Expense>::read(&store, "one").await.unwrap();
    history
        .fork(2, &store, "fork", HostEvents::Inherit)
        .await
        .unwrap();
    let second = service();
    let (one, fork) = (
        second.get("one").await.unwrap(),
        second.get("fork").await.unwrap(),
    );
    assert!(one.send(SignOff { seen: old }).await.is_err());
    assert!(fork.send(SignOff { seen }).await.is_err());
    one.send(SignOff { seen }).await.unwrap();
    let seen = fork.read(Machine::seen).await.unwrap();
    fork.send(SignOff { seen }).await.unwrap();
    for id in ["one", "fork"] {
        let history = History::<Expense>::read(&store, id).await.unwrap();
        assert!(history.verify().unwrap().is_finished());
    }
}

machine!(
    #[derive(Default)]
    struct Letter {
        chat: Conversation,
    }

    enum LetterEvent {
        #[host]
        Say {
            text: String,
        },
        #[host]
        Post {
            seen: Seen,
        },
        Rewrite {
            to: String,
        },
    }

    #[initial]
    fn Drafted(#[default] draft: String) {
        model!(ctx.chat, "Talk about the draft.");
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
            Rewrite { to } => draft = to,
            Post => Posted { draft },
        }
    }

    #[terminal]
    #[only_after(Post)]
    fn Posted(draft: String);
);

#[tokio::test]
async fn a_chat_about_the_draft_leaves_it_current_and_a_rewrite_does_not() {
    let rewrite = Turn::call("send_event_Rewrite", r#"{"to": "Pay me."}"#);
    for (turns, is_current) in [(vec![], true), (vec![rewrite], false)] {
        let model = Scripted::new(turns.into_iter().chain([Turn::text("It is fine.")]));
        let run = Run::new(Letter::default().start(), ()).model(model);
        let idle = run.durable(MemoryStore::new(), "letter").await.unwrap();
        let (seen, mut run) = (idle.seen(), idle.resume());
        run.send(LetterEvent::Say {
            text: "Is it fine?".into(),
        })
        .await
        .unwrap();
        let mut run = run.await.unwrap().resume();
        assert_eq!(
            run.send(LetterEvent::Post { seen }).await.is_ok(),
            is_current
        );
    }
}

// The machine of `format-1.db`, whose journal has a `File` from before that had a `Seen`.
machine!(
    struct Claim {
        notes: Vec<String>,
        amount: f64,
    }

    enum ClaimEvent {
        #[host]
        File {
            text: String,
            seen: Seen,
        },
        Assess {
            amount: f64,
        },
    }

    trait ClaimActors {
        async fn settle(&self, amount: f64) -> Result<String, agent_core::Failure> {
            Ok(amount.to_string())
        }
    }

    #[initial]
    fn New() {
        match event {
            File { text, .. } => {
                ctx.notes.push(text);
                Cooling
            }
        }
    }

    #[only_after(File)]
    fn Cooling() {
        match event {
            after!(Duration::from_millis(1)) => Assessing,
        }
    }

    fn Assessing() {
        match event {
            Assess { amount } => {
                ctx.amount = amount;
                Settling
            }
        }
    }

    fn Settling() {
        match settle(ctx.amount).await {
            result => Settled { result },
        }
        match event {
            after!(Duration::MAX) => New,
        }
    }

    #[terminal]
    fn Settled(result: Result<String, agent_core::Failure>);
);

#[tokio::test]
async fn a_run_with_an_approval_from_the_first_release_opens_and_verifies() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    std::fs::write(&path, include_bytes!("../durable/format-1.db")).unwrap();
    let store = SqliteStore::open(path).await.unwrap();
    let verified = async || {
        History::<Claim>::read(&store, "claim-1")
            .await
            .unwrap()
            .verify()
            .unwrap()
    };
    assert_eq!(verified().await.context().notes, ["Ünïcode ✓"]);

    let service = Service::new(store.clone(), |_, machine: Machine<Claim>| {
        Run::new(machine, ())
    });
    let run = service.get("claim-1").await.unwrap();
    assert_eq!(
        run.read(Machine::to_string).await.unwrap(),
        verified().await.to_string()
    );
}

#[test]
fn entering_a_state_whose_exit_changes_data_puts_an_approval_out_of_date() {
    machine!(
        struct Order {
            cents: u32,
        }

        #[derive(Debug)]
        enum OrderEvent {
            Swap,
            #[host]
            SignOff {
                seen: Seen,
            },
        }

        #[initial]
        fn Waiting() {
            match event {
                SignOff => Paid,
            }

            #[initial]
            fn Small() {
                match event {
                    Swap => Large,
                }
            }

            fn Large() {
                fn exit() {
                    ctx.cents = 9000;
                }
            }
        }

        #[terminal]
        #[only_after(SignOff)]
        fn Paid();
    );

    let mut order = Order { cents: 1 }.start();
    let seen = order.seen();
    order.send(OrderEvent::Swap).unwrap();
    let refusal = order.check(&OrderEvent::SignOff { seen }).unwrap_err();
    assert!(refusal.is_out_of_date());

    let seen = order.seen();
    order.send(OrderEvent::SignOff { seen }).unwrap();
    assert_eq!(order.context().cents, 9000);
}

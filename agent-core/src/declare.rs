//! The `machine!` macro.

/// Declares a machine: a struct for its context, an enum of its events, a trait of its actors,
/// and a function for each state.
///
/// A state's parameters are data that exist only in that state. Each `match` in it is something
/// that it waits for, and the value of an arm is the next state. Write the macro with
/// parentheses, and rustfmt formats it.
///
/// ```
/// use agent_core::machine;
///
/// machine!(
///     pub struct Expense {
///         limit: u32,
///     }
///
///     pub enum ExpenseEvent {
///         /// Propose an amount to pay.
///         Propose { cents: u32 },
///         #[host]
///         SignOff,
///     }
///
///     #[initial]
///     fn Deciding() {
///         match event {
///             #[reason = "{cents} is over the limit"]
///             Propose { cents } if cents <= ctx.limit => Waiting { cents },
///         }
///     }
///
///     fn Waiting(cents: u32) {
///         match event {
///             SignOff => Paid { cents },
///         }
///     }
///
///     #[terminal]
///     #[only_after(SignOff)]
///     fn Paid(cents: u32);
/// );
///
/// let mut machine = Expense { limit: 500 }.start();
/// assert_eq!(machine.tools()[0].name(), "send_event_Propose");
///
/// let refused = machine.send(ExpenseEvent::Propose { cents: 900 }).unwrap_err();
/// assert_eq!(refused.to_string(), "Propose is refused in Deciding: 900 is over the limit");
///
/// machine.send(ExpenseEvent::Propose { cents: 400 })?;
/// machine.send(ExpenseEvent::SignOff)?;
/// assert!(matches!(machine.state(), ExpenseState::Paid { cents: 400 }));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// For a struct `Expense` it adds `Expense::start`, the enum `ExpenseState`, an enum
/// `ExpenseParentState` for the states inside each `Parent`, and `ExpenseTag` if there are tags.
///
/// | feature | spelling |
/// | --- | --- |
/// | stay in the state | an arm whose value is not a state: `Note { text } => ctx.notes.push(text)` |
/// | call an actor | `match write(ctx.topic.clone()).await { Ok(draft) => .., Err(error) => .. }` |
/// | run it at most once | the arm `unknown!() => ..`, which fires if a crash cut the actor off |
/// | give a state a model | `match model!(ctx.chat, "Serve {user}.") { .. }`, on a `Conversation` |
/// | offer it a `#[tool]` of the trait | the arm `cancel { order } if guard => run!()`, or `=> match run!() { .. }` |
/// | its words, its failure | the arms `said!(text) => ..` and `failed!(error) => ..` |
/// | eventless choice | `if ctx.score > 8 { Publishing } else { Drafting }` |
/// | timer, completion | the arms `after!(duration) => ..` and `done!() => ..` in `match event` |
/// | entry, exit, raise | `fn entry() {}` and `fn exit() {}` in a state; `raise!(Event)` in an action |
/// | the time | `now!()` |
/// | nesting, regions | `fn` inside `fn`, one of them `#[initial]`; or `#[parallel]` on the parent |
/// | history | `#[history] fn Resume() { Default }`, or `#[history(deep)]` |
/// | a field nobody passes | `#[default]` or `#[default(value)]` on the parameter |
/// | tags | `#[tag(waiting)]` on a state |
/// | prove an approval | `#[only_after(SignOff)]` on a state, an actor or a tool; a [`Seen`](crate::Seen) in the event ties it to what was shown |
/// | untrusted text | `#[untrusted]` on what brings it; `#[quarantine]` on a state that only [`Closed`](trait@crate::Closed) values leave |
/// | lift a graph check | `#[allow(unreachable_state)]` and the like |
/// | options | `#[machine(version = 2, serde = false, handles, state_derive(Debug))]` on the struct |
#[macro_export]
macro_rules! machine {
    ($($declaration:tt)*) => {
        $crate::__private::machine! { $crate { $($declaration)* } }
    };
}

/// What a machine with a `model!` starts with.
#[doc(hidden)]
#[macro_export]
#[cfg(feature = "run")]
macro_rules! __needs_feature_run {
    () => {};
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(feature = "run"))]
macro_rules! __needs_feature_run {
    () => {
        ::core::compile_error!(
            "`model!` needs the feature `run` of agent-core, which is on by default"
        );
    };
}

//! The values that may leave a `#[quarantine]`.

/// A type that holds no text, and so may leave a `#[quarantine]` state.
///
/// `bool`, the integers and `()` are closed, and an `Option` or a `Result` of closed types. Derive it
/// for an enum or a struct of those. An attacker can still choose the value, so an integer that is
/// taken for an amount needs an approval or a guard.
///
/// ```
/// #[derive(agent_core::Closed)]
/// enum Kind {
///     Invoice { overdue: bool },
///     Spam,
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` could carry untrusted text out of a quarantine",
    label = "not `Closed`",
    note = "only `bool`, integers and types of those with `#[derive(agent_core::Closed)]` can leave",
    note = "data from before the quarantine can stay in a parent state; to act on the text, use a tool with `needs_approval` inside"
)]
pub trait Closed {
    /// Its body is where the derive checks the fields.
    #[doc(hidden)]
    fn __use_the_derive();
}

macro_rules! closed {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Closed for $ty {
            fn __use_the_derive() {}
        }
    )*};
}

closed!(
    (),
    bool,
    u8,
    u16,
    u32,
    u64,
    u128,
    usize,
    i8,
    i16,
    i32,
    i64,
    i128,
    isize
);

#[diagnostic::do_not_recommend]
impl<T: Closed> Closed for Option<T> {
    fn __use_the_derive() {}
}

#[diagnostic::do_not_recommend]
impl<T: Closed, E: Closed> Closed for Result<T, E> {
    fn __use_the_derive() {}
}

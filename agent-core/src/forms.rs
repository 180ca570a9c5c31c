//! A value as each kind of server takes it, written once.

use std::sync::OnceLock;

/// A list that only grows, so what it hands out can be borrowed with no lock. It seldom has a second entry.
pub(crate) struct Forms<T>(OnceLock<Box<Entry<T>>>);

struct Entry<T> {
    form: Form,
    value: T,
    next: Forms<T>,
}

/// An API, with the flags of whatever else changes what is written for it.
pub(crate) type Form = (&'static str, u32);

impl<T> Forms<T> {
    pub fn get(&self, form: Form, write: impl Fn() -> T) -> &T {
        let entry = self.0.get_or_init(|| {
            Box::new(Entry {
                form,
                value: write(),
                next: Self::default(),
            })
        });
        match entry.form == form {
            true => &entry.value,
            false => entry.next.get(form, write),
        }
    }
}

impl<T> Default for Forms<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

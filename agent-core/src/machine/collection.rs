//! Saves only the new end of a collection whose earlier items are stored already.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::marker::PhantomData;

use agent_chart::{ArmId, StateId};
use serde::ser::{Error as _, Impossible, Serialize, SerializeStruct, Serializer};

#[cfg(feature = "run")]
use super::work::Move;

/// A list, text, map or set in the context or in a state's data, and the code that may rewrite it.
/// Any other code at most adds to its end.
#[doc(hidden)]
#[derive(Debug)]
pub struct Collection {
    /// The state whose data it is, or the root for a field of the context.
    pub owner: StateId,
    pub name: &'static str,
    /// If not, any step may rewrite it. See [`Plain`].
    pub is_plain: bool,
    /// Each of these is sorted.
    pub arms: &'static [ArmId],
    pub entries: &'static [StateId],
    pub exits: &'static [StateId],
}

#[cfg(feature = "run")]
impl Collection {
    pub(crate) fn is(&self, other: &Collection) -> bool {
        (self.owner, self.name) == (other.owner, other.name)
    }

    pub(crate) fn may_be_rewritten_by(&self, moves: &[Move]) -> bool {
        !self.is_plain
            || moves.iter().any(|each| match each {
                Move::Take(arm) => self.arms.binary_search(arm).is_ok(),
                Move::Enter(state) => self.entries.binary_search(state).is_ok(),
                Move::Exit(state) => self.exits.binary_search(state).is_ok(),
            })
    }
}

/// `Plain::<T>::Vec` is true if `T` is the standard library's `Vec`, and is `PartialEq`; and so on.
///
/// No lock or atomic is `PartialEq`, so the items of such a collection cannot change behind a shared reference.
#[doc(hidden)]
#[derive(Debug)]
pub struct Plain<T>(PhantomData<T>);

macro_rules! plain {
    ($($name:ident$(<$($parameter:ident),*>)?),*) => {
        /// What rustc falls back on where [`Plain`] has no constant of its own.
        #[doc(hidden)]
        #[allow(non_upper_case_globals)]
        pub trait NotPlain {
            $(const $name: bool = false;)*
        }

        $(#[allow(non_upper_case_globals)]
        impl$(<$($parameter),*>)? Plain<$name$(<$($parameter),*>)?>
        where
            $name$(<$($parameter),*>)?: PartialEq,
        {
            #[doc(hidden)]
            pub const $name: bool = true;
        })*
    };
}

plain!(String, Vec<T>, VecDeque<T>, HashMap<K, V, S>, BTreeMap<K, V>, HashSet<T, S>, BTreeSet<T>);

impl<T> NotPlain for Plain<T> {}

/// Collections, each with how many of its items, or bytes of its text, to leave out.
pub(crate) type Omissions = Vec<(&'static Collection, usize)>;

/// How much of the collection `name` of `owner` to leave out.
pub(super) fn omitted(omissions: &Omissions, owner: StateId, name: &str) -> Option<usize> {
    let mut all = omissions.iter();
    let found = all.find(|(it, _)| it.owner == owner && it.name == name);
    found.map(|&(_, count)| count)
}

/// A collection without so many of its first items.
pub(super) struct Tail<'a, T: ?Sized>(pub &'a T, pub usize);

/// A context with only the tails of its collections.
pub(super) struct Tails<'a, T>(pub &'a T, pub &'a Omissions);

impl<T: Serialize + ?Sized> Serialize for Tail<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(SkipItems(to, self.1))
    }
}

impl<T: Serialize> Serialize for Tails<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(SkipInFields(to, self.1))
    }
}

/// No user sees this, since the machine is then saved whole.
const UNEXPECTED: &str = "the value is not what its declaration suggests";

macro_rules! refuse {
    ($($method:ident$(<$value:ident>)?($($parameter:ty),*) -> $output:ident;)*) => {$(
        fn $method$(<$value: Serialize + ?Sized>)?(self $(, _: $parameter)*) -> Result<Self::$output, S::Error> {
            Err(S::Error::custom(UNEXPECTED))
        }
    )*};
}

/// All of a `Serializer` but texts and structs.
macro_rules! refuse_the_rest {
    () => {
        type Ok = S::Ok;
        type Error = S::Error;
        type SerializeSeq = Impossible<S::Ok, S::Error>;
        type SerializeTuple = Self::SerializeSeq;
        type SerializeTupleStruct = Self::SerializeSeq;
        type SerializeTupleVariant = Self::SerializeSeq;
        type SerializeMap = Self::SerializeSeq;
        type SerializeStructVariant = Self::SerializeSeq;

        refuse! {
            serialize_bool(bool) -> Ok;
            serialize_i8(i8) -> Ok;
            serialize_i16(i16) -> Ok;
            serialize_i32(i32) -> Ok;
            serialize_i64(i64) -> Ok;
            serialize_u8(u8) -> Ok;
            serialize_u16(u16) -> Ok;
            serialize_u32(u32) -> Ok;
            serialize_u64(u64) -> Ok;
            serialize_f32(f32) -> Ok;
            serialize_f64(f64) -> Ok;
            serialize_char(char) -> Ok;
            serialize_bytes(&[u8]) -> Ok;
            serialize_none() -> Ok;
            serialize_some<T>(&T) -> Ok;
            serialize_unit() -> Ok;
            serialize_unit_struct(Name) -> Ok;
            serialize_unit_variant(Name, u32, Name) -> Ok;
            serialize_newtype_struct<T>(Name, &T) -> Ok;
            serialize_newtype_variant<T>(Name, u32, Name, &T) -> Ok;
            serialize_seq(Option<usize>) -> SerializeSeq;
            serialize_tuple(usize) -> SerializeTuple;
            serialize_tuple_struct(Name, usize) -> SerializeTupleStruct;
            serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant;
            serialize_map(Option<usize>) -> SerializeMap;
            serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant;
        }
    };
}

type Name = &'static str;

struct SkipItems<S>(S, usize);

impl<S: Serializer> SkipItems<S> {
    /// Only a list gains items, and its iterator skips at no cost. A map's or a set's would not.
    fn rest<I: IntoIterator>(
        &self,
        items: I,
    ) -> Result<impl Iterator<Item = I::Item> + use<S, I>, S::Error> {
        let items = items.into_iter();
        let added = items.size_hint().0.checked_sub(self.1);
        let added = added.ok_or_else(|| S::Error::custom(UNEXPECTED))?;
        Ok(items.skip(self.1).take(added))
    }
}

impl<S: Serializer> Serializer for SkipItems<S> {
    type SerializeStruct = Self::SerializeSeq;

    fn serialize_str(self, text: &str) -> Result<S::Ok, S::Error> {
        let added = text.get(self.1..);
        (self.0).serialize_str(added.ok_or_else(|| S::Error::custom(UNEXPECTED))?)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<S::Ok, S::Error> {
        let added = self.rest(items)?;
        self.0.collect_seq(added)
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Result<S::Ok, S::Error> {
        let added = self.rest(entries)?;
        self.0.collect_map(added)
    }

    refuse!(serialize_struct(Name, usize) -> SerializeStruct;);
    refuse_the_rest!();
}

struct SkipInFields<'a, S>(S, &'a Omissions);

impl<'a, S: Serializer> Serializer for SkipInFields<'a, S> {
    type SerializeStruct = SkipInFields<'a, S::SerializeStruct>;

    fn serialize_struct(
        self,
        name: Name,
        fields: usize,
    ) -> Result<Self::SerializeStruct, S::Error> {
        Ok(SkipInFields(self.0.serialize_struct(name, fields)?, self.1))
    }

    refuse!(serialize_str(&str) -> Ok;);
    refuse_the_rest!();
}

impl<S: SerializeStruct> SerializeStruct for SkipInFields<'_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: Name,
        value: &T,
    ) -> Result<(), S::Error> {
        match omitted(self.1, agent_chart::ROOT, name) {
            Some(count) => self.0.serialize_field(name, &Tail(value, count)),
            None => self.0.serialize_field(name, value),
        }
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.0.end()
    }
}

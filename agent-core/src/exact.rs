//! JSON that reads back as the value that was written.
//!
//! serde_json writes NaN, infinity and `Some(None)` as `null` without complaint, and writes
//! nesting that its own parser refuses. A type's own `Deserialize` may then take the JSON for
//! another value, as an untagged enum does. What is stored must not change, so those are errors here.

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};

use serde::de::DeserializeOwned;
use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Value};

/// serde_json parses 128 levels. The rest is room for the records that values are stored in.
const MAX_DEPTH: usize = 100;

/// Converts `value`, or says why JSON cannot hold it. For what is never read back as a `T`.
#[cfg(feature = "run")]
pub(crate) fn to_value<T: Serialize + ?Sized>(value: &T) -> Result<Value, Error> {
    value.serialize(Check {
        skips_text: true,
        ..Check::default()
    })?;
    serde_json::to_value(value)
}

/// Converts `value`, or says why it would not come back from JSON as it is.
pub(crate) fn round_trip<T: Serialize + DeserializeOwned>(value: &T) -> Result<Value, Error> {
    round_trip_with(value, |json| {
        // Tracking the path allocates for each field, so it is done only to explain a failure.
        T::deserialize(json).or_else(|_| serde_path_to_error::deserialize(json))
    })
}

/// As [`round_trip`], for a value that `read` restores.
pub(crate) fn round_trip_with<T: Serialize, E: std::fmt::Display>(
    value: &impl Serialize,
    read: impl FnOnce(&Value) -> Result<T, E>,
) -> Result<Value, Error> {
    let written = fingerprint(value)?;
    let json = serde_json::to_value(value)?;
    let copy =
        read(&json).map_err(|why| Error::custom(format!("it would not read back: {why}")))?;
    // A value that changes by itself, such as a shared counter, has nothing to be compared with.
    if fingerprint(&copy).ok() == Some(written) || fingerprint(value)? != written {
        return Ok(json);
    }
    let what = changed_field(value, &copy).map_or("it".to_owned(), |name| format!("`{name}`"));
    Err(Error::custom(format!(
        "{what} would read back as a different value; give an untagged enum a tag, and make `Deserialize` undo `Serialize`"
    )))
}

/// A hash of all that `value` tells a serializer: its data, and the types and names that JSON
/// drops. The order within a collection does not count, since a `HashSet` comes back in another.
fn fingerprint<T: Serialize + ?Sized>(value: &T) -> Result<u64, Error> {
    Ok(value.serialize(Check::default())?.hash)
}

/// The innermost field of `value` that `copy` does not have.
fn changed_field(value: &impl Serialize, copy: &impl Serialize) -> Option<&'static str> {
    fn fields_of(value: &impl Serialize) -> Vec<(&'static str, u64)> {
        let fields = Fields::default();
        // The fields before a failure are still of use.
        let _ = value.serialize(Check {
            fields: Some(&fields),
            ..Check::default()
        });
        fields.into_inner()
    }
    let kept: HashSet<_> = fields_of(copy).into_iter().collect();
    let mut fields = fields_of(value).into_iter();
    fields.find(|it| !kept.contains(it)).map(|(name, _)| name)
}

/// The name and fingerprint of each field of each struct, inner ones first.
type Fields = RefCell<Vec<(&'static str, u64)>>;

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

struct Written {
    hash: u64,
    is_null: bool,
}

impl Written {
    fn of(content: impl Hash) -> Self {
        Written {
            hash: hash(content),
            is_null: false,
        }
    }

    /// The hasher alone does not tell a `u32` from a `u64` of the same value.
    fn sized<T: Hash>(kind: Kind, value: T) -> Self {
        Self::of((kind, size_of::<T>() as u8, value))
    }

    fn null(content: impl Hash) -> Self {
        Written {
            hash: hash(content),
            is_null: true,
        }
    }
}

/// The types of serde's data model, as far as their content does not tell them apart.
#[derive(Hash)]
#[repr(u8)]
enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Char,
    Str,
    Bytes,
    Option,
    Unit,
    Newtype,
    Seq,
    Tuple,
    Map,
    Struct,
}

#[derive(Clone, Copy, Default)]
struct Check<'a> {
    depth: usize,
    fields: Option<&'a Fields>,
    /// Only errors are wanted, and text has none.
    skips_text: bool,
}

impl<'a> Check<'a> {
    fn inside(self, levels: usize) -> Result<Self, Error> {
        let depth = self.depth + levels;
        if depth > MAX_DEPTH {
            let why = format!("a value nested more than {MAX_DEPTH} deep would not read back");
            return Err(Error::custom(why));
        }
        Ok(Check { depth, ..self })
    }

    fn compound(self, levels: usize, head: impl Hash) -> Result<Compound<'a>, Error> {
        Ok(Compound {
            check: self.inside(levels)?,
            sum: hash(head),
            key: 0,
        })
    }
}

fn finite(number: f64) -> Result<(), Error> {
    if !number.is_finite() {
        let why = format!("JSON has no {number}, so it would not read back");
        return Err(Error::custom(why));
    }
    Ok(())
}

macro_rules! plain {
    ($($kind:ident: $($method:ident($ty:ty)),+;)*) => {$($(
        fn $method(self, value: $ty) -> Result<Written, Error> {
            Ok(Written::sized(Kind::$kind, value))
        }
    )+)*};
}

macro_rules! nested {
    ($($method:ident($($name:tt: $ty:ty),*) => $levels:literal, $head:expr;)*) => {$(
        fn $method(self $(, $name: $ty)*) -> Result<Compound<'a>, Error> {
            self.compound($levels, $head)
        }
    )*};
}

type Name = &'static str;

impl<'a> Serializer for Check<'a> {
    type Ok = Written;
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    plain! {
        Bool: serialize_bool(bool);
        Signed: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128);
        Unsigned: serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128);
        Char: serialize_char(char);
        Bytes: serialize_bytes(&[u8]);
    }

    fn serialize_str(self, text: &str) -> Result<Written, Error> {
        let text = if self.skips_text { "" } else { text };
        Ok(Written::of((Kind::Str, text)))
    }

    nested! {
        serialize_seq(_: Option<usize>) => 1, Kind::Seq;
        serialize_tuple(_: usize) => 1, Kind::Tuple;
        serialize_tuple_struct(name: Name, _: usize) => 1, (Kind::Tuple, name);
        serialize_tuple_variant(name: Name, index: u32, _: Name, _: usize) => 2, (Kind::Tuple, name, index);
        serialize_map(_: Option<usize>) => 1, Kind::Map;
        serialize_struct(name: Name, _: usize) => 1, (Kind::Struct, name);
        serialize_struct_variant(name: Name, index: u32, _: Name, _: usize) => 2, (Kind::Struct, name, index);
    }

    fn serialize_f32(self, number: f32) -> Result<Written, Error> {
        finite(number.into()).map(|()| Written::sized(Kind::Float, number.to_bits()))
    }

    fn serialize_f64(self, number: f64) -> Result<Written, Error> {
        finite(number).map(|()| Written::sized(Kind::Float, number.to_bits()))
    }

    fn serialize_none(self) -> Result<Written, Error> {
        Ok(Written::null(Kind::Option))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Written, Error> {
        let inner = value.serialize(self)?;
        if inner.is_null {
            let why = "`Some` of a value that is written as null would read back as `None`";
            return Err(Error::custom(why));
        }
        Ok(Written::of((Kind::Option, inner.hash)))
    }

    fn serialize_unit(self) -> Result<Written, Error> {
        Ok(Written::null(Kind::Unit))
    }

    fn serialize_unit_struct(self, name: Name) -> Result<Written, Error> {
        Ok(Written::null((Kind::Unit, name)))
    }

    fn serialize_unit_variant(self, name: Name, index: u32, _: Name) -> Result<Written, Error> {
        Ok(Written::of((Kind::Unit, name, index)))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<Written, Error> {
        let inner = value.serialize(self)?;
        let hash = hash((Kind::Newtype, name, inner.hash));
        Ok(Written { hash, ..inner })
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        _: Name,
        value: &T,
    ) -> Result<Written, Error> {
        let inner = value.serialize(self.inside(1)?)?;
        Ok(Written::of((Kind::Newtype, name, index, inner.hash)))
    }
}

/// Adds up the hashes of its parts, so that their order does not count.
struct Compound<'a> {
    check: Check<'a>,
    sum: u64,
    /// The hash of the key whose value comes next.
    key: u64,
}

impl Compound<'_> {
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.sum = self.sum.wrapping_add(value.serialize(self.check)?.hash);
        Ok(())
    }

    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.key = key.serialize(self.check)?.hash;
        Ok(())
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let entry = hash((self.key, value.serialize(self.check)?.hash));
        self.sum = self.sum.wrapping_add(entry);
        Ok(())
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<(), Error> {
        let field = hash((value.serialize(self.check)?.hash, name));
        if let Some(fields) = self.check.fields {
            fields.borrow_mut().push((name, field));
        }
        self.sum = self.sum.wrapping_add(field);
        Ok(())
    }
}

macro_rules! parts {
    ($($compound:ident: $($method:ident => $part:ident($($name:ident)?)),+;)*) => {$(
        impl ser::$compound for Compound<'_> {
            type Ok = Written;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: Name,)?
                value: &T,
            ) -> Result<(), Error> {
                self.$part($($name,)? value)
            })+

            fn end(self) -> Result<Written, Error> {
                Ok(Written::of(self.sum))
            }
        }
    )*};
}

parts! {
    SerializeSeq: serialize_element => element();
    SerializeTuple: serialize_element => element();
    SerializeTupleStruct: serialize_field => element();
    SerializeTupleVariant: serialize_field => element();
    SerializeMap: serialize_key => key(), serialize_value => value();
    SerializeStruct: serialize_field => field(name);
    SerializeStructVariant: serialize_field => field(name);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_would_read_back_as_something_else_is_refused() {
        assert!(fingerprint(&vec![Some(f64::NAN)]).is_err());
        assert!(fingerprint(&Ok::<_, ()>((1, f32::INFINITY))).is_err());
        assert!(fingerprint(&Some(None::<u8>)).is_err());
        assert!(fingerprint(&Some(Value::Null)).is_err());
        assert!(fingerprint(&(0..=MAX_DEPTH).fold(json!(1), |inner, _| json!([inner]))).is_err());
    }

    #[test]
    fn values_of_different_types_have_different_fingerprints() {
        macro_rules! zeros_and_ones {
            ($($ty:ty),*) => {
                vec![$(fingerprint(&(0 as $ty)), fingerprint(&(1 as $ty))),*]
            };
        }
        let mut all = zeros_and_ones!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, f32, f64);
        all.extend([
            fingerprint(&false),
            fingerprint(&'\0'),
            fingerprint(""),
            fingerprint("\0"),
            fingerprint(&()),
            fingerprint(&None::<u8>),
            fingerprint(&Some(0_u8)),
            fingerprint(&[0_u8; 0]),
            fingerprint(&Vec::<u8>::new()),
            fingerprint(&json!({})),
        ]);
        let count = all.len();
        let distinct: HashSet<_> = all.into_iter().map(Result::unwrap).collect();
        assert_eq!(distinct.len(), count);
    }

    #[test]
    fn ordinary_values_are_written_as_serde_json_writes_them() {
        let value = (
            Some(0.1),
            None::<u8>,
            Ok::<(), ()>(()),
            json!({"a": [null]}),
        );
        let expected = json!([0.1, null, {"Ok": null}, {"a": [null]}]);
        assert_eq!(round_trip(&value).unwrap(), expected);
    }
}

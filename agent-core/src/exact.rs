//! JSON that reads back as the value that was written.
//!
//! serde_json writes NaN, infinity and `Some(None)` as `null` without complaint, and writes
//! nesting that its own parser refuses. What is stored must not change, so those are errors here.

use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Value};

/// serde_json parses 128 levels. The rest is room for the records that values are stored in.
const MAX_DEPTH: usize = 100;

/// Converts `value`, or says why JSON cannot hold it.
pub(crate) fn to_value<T: Serialize + ?Sized>(value: &T) -> Result<Value, Error> {
    value.serialize(Check { depth: 0 })?;
    serde_json::to_value(value)
}

#[derive(PartialEq)]
enum Written {
    Null,
    Other,
}

#[derive(Clone, Copy)]
struct Check {
    depth: usize,
}

impl Check {
    fn inside(self, levels: usize) -> Result<Self, Error> {
        let depth = self.depth + levels;
        if depth > MAX_DEPTH {
            let why = format!("a value nested more than {MAX_DEPTH} deep would not read back");
            return Err(Error::custom(why));
        }
        Ok(Check { depth })
    }
}

macro_rules! plain {
    ($($method:ident($($ty:ty),*) => $written:ident;)*) => {$(
        fn $method(self $(, _: $ty)*) -> Result<Written, Error> {
            Ok(Written::$written)
        }
    )*};
}

macro_rules! nested {
    ($($method:ident($($ty:ty),*) => $levels:literal;)*) => {$(
        fn $method(self $(, _: $ty)*) -> Result<Self, Error> {
            self.inside($levels)
        }
    )*};
}

impl Serializer for Check {
    type Ok = Written;
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    plain! {
        serialize_bool(bool) => Other;
        serialize_i8(i8) => Other;
        serialize_i16(i16) => Other;
        serialize_i32(i32) => Other;
        serialize_i64(i64) => Other;
        serialize_i128(i128) => Other;
        serialize_u8(u8) => Other;
        serialize_u16(u16) => Other;
        serialize_u32(u32) => Other;
        serialize_u64(u64) => Other;
        serialize_u128(u128) => Other;
        serialize_char(char) => Other;
        serialize_str(&str) => Other;
        serialize_bytes(&[u8]) => Other;
        serialize_unit_variant(&'static str, u32, &'static str) => Other;
        serialize_none() => Null;
        serialize_unit() => Null;
        serialize_unit_struct(&'static str) => Null;
    }

    nested! {
        serialize_seq(Option<usize>) => 1;
        serialize_tuple(usize) => 1;
        serialize_tuple_struct(&'static str, usize) => 1;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) => 2;
        serialize_map(Option<usize>) => 1;
        serialize_struct(&'static str, usize) => 1;
        serialize_struct_variant(&'static str, u32, &'static str, usize) => 2;
    }

    fn serialize_f32(self, number: f32) -> Result<Written, Error> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<Written, Error> {
        if !number.is_finite() {
            let why = format!("JSON has no {number}, so it would not read back");
            return Err(Error::custom(why));
        }
        Ok(Written::Other)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Written, Error> {
        if value.serialize(self)? == Written::Null {
            let why = "`Some` of a value that is written as null would read back as `None`";
            return Err(Error::custom(why));
        }
        Ok(Written::Other)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<Written, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Result<Written, Error> {
        value.serialize(self.inside(1)?).map(|_| Written::Other)
    }
}

macro_rules! parts {
    ($($compound:ident: $($method:ident($($name:ty)?)),+;)*) => {$(
        impl ser::$compound for Check {
            type Ok = Written;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(
                &mut self,
                $(_: $name,)?
                value: &T,
            ) -> Result<(), Error> {
                value.serialize(*self).map(drop)
            })+

            fn end(self) -> Result<Written, Error> {
                Ok(Written::Other)
            }
        }
    )*};
}

parts! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(&'static str);
    SerializeStructVariant: serialize_field(&'static str);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_would_read_back_as_something_else_is_refused() {
        assert!(to_value(&vec![Some(f64::NAN)]).is_err());
        assert!(to_value(&Ok::<_, ()>((1, f32::INFINITY))).is_err());
        assert!(to_value(&Some(None::<u8>)).is_err());
        assert!(to_value(&Some(Value::Null)).is_err());
        assert!(to_value(&(0..=MAX_DEPTH).fold(json!(1), |inner, _| json!([inner]))).is_err());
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
        assert_eq!(to_value(&value).unwrap(), expected);
    }
}

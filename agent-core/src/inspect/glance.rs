//! Finds what changed in a value without reading all of it.
//!
//! Reading a whole conversation after each of its messages takes quadratic time. So of a list or a
//! string that has long done nothing but grow, only the end is read. That is a guess, which
//! [`context`](super::context) checks.

use std::fmt;

use serde::ser::{self, Impossible, Serialize, Serializer};
use serde_json::{Map, Value};

use super::diff::{Differ, Key, LIST_END, TEXT_END};

/// How many times in a row something must have happened before it is trusted to go on so.
pub(super) const STEADY: u32 = 64;

/// All of `value`, or why it has no JSON form.
pub(super) fn read<T: Serialize + ?Sized>(value: &T) -> Value {
    serde_json::to_value(value).unwrap_or_else(|why| format!("(cannot be shown: {why})").into())
}

/// Brings `shown` up to `now`.
pub(super) fn glance<T: Serialize + ?Sized>(differ: &mut Differ, shown: &mut Value, now: &T) {
    if now.serialize(Glance { differ, shown }).is_err() {
        differ.update(shown, read(now));
    }
}

/// There is no short cut through this value.
#[derive(Debug, thiserror::Error)]
#[error("the value must be read whole")]
struct ReadWhole;

impl ser::Error for ReadWhole {
    fn custom<T: fmt::Display>(_: T) -> Self {
        ReadWhole
    }
}

type Scanned<T = ()> = Result<T, ReadWhole>;

struct Glance<'a> {
    differ: &'a mut Differ,
    shown: &'a mut Value,
}

impl<'a> Glance<'a> {
    fn fields(self) -> Scanned<Fields<'a>> {
        Ok(Fields {
            differ: self.differ,
            shown: self.shown.as_object_mut().ok_or(ReadWhole)?,
            seen: 0,
            key: String::new(),
        })
    }
}

macro_rules! read_whole {
    ($($method:ident($($parameter:ty),*) $(-> $compound:ident)?;)*) => {$(
        fn $method(self $(, _: $parameter)*) -> Scanned<$(Self::$compound)?> {
            Err(ReadWhole)
        }
    )*};
}

impl<'a> Serializer for Glance<'a> {
    type Ok = ();
    type Error = ReadWhole;
    type SerializeMap = Fields<'a>;
    type SerializeStruct = Fields<'a>;
    type SerializeSeq = Impossible<(), ReadWhole>;
    type SerializeTuple = Impossible<(), ReadWhole>;
    type SerializeTupleStruct = Impossible<(), ReadWhole>;
    type SerializeTupleVariant = Impossible<(), ReadWhole>;
    type SerializeStructVariant = Impossible<(), ReadWhole>;

    /// Lists come here with their iterator, which for a `Vec` or `VecDeque` skips at no cost.
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Scanned {
        let is_steady = self.differ.growth() >= STEADY;
        let shown = self.shown.as_array_mut().filter(|_| is_steady);
        let shown = shown.ok_or(ReadWhole)?;
        let start = shown.len().checked_sub(LIST_END + 1).ok_or(ReadWhole)?;
        let end = items.into_iter().skip(start).map(|item| read(&item));
        let end: Vec<Value> = end.collect();
        if end.len() <= LIST_END || end[0] != shown[start] {
            return Err(ReadWhole);
        }
        self.differ.list(start, &shown[start..], &end);
        self.differ.unread += start;
        shown.splice(start.., end);
        Ok(())
    }

    fn serialize_str(self, now: &str) -> Scanned {
        let Value::String(shown) = self.shown else {
            return Err(ReadWhole);
        };
        if shown.len() < 2 * TEXT_END || self.differ.growth() < STEADY {
            return (shown == now).then_some(()).ok_or(ReadWhole);
        }
        let start = shown.floor_char_boundary(shown.len() - TEXT_END);
        let end = now.get(start..).ok_or(ReadWhole)?;
        let added = end.strip_prefix(&shown[start..]).ok_or(ReadWhole)?;
        self.differ.text(shown.len(), "", added);
        self.differ.unread += start / TEXT_END;
        shown.push_str(added);
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Scanned {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Scanned {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Scanned {
        self.collect_map([(variant, value)])
    }

    fn serialize_map(self, _: Option<usize>) -> Scanned<Fields<'a>> {
        self.fields()
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Scanned<Fields<'a>> {
        // Raw values and long numbers pose as structs, which only serde_json sees through.
        if name.starts_with("$serde_json") {
            return Err(ReadWhole);
        }
        self.fields()
    }

    read_whole! {
        serialize_bool(bool);
        serialize_i8(i8);
        serialize_i16(i16);
        serialize_i32(i32);
        serialize_i64(i64);
        serialize_u8(u8);
        serialize_u16(u16);
        serialize_u32(u32);
        serialize_u64(u64);
        serialize_f32(f32);
        serialize_f64(f64);
        serialize_char(char);
        serialize_bytes(&[u8]);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(&'static str);
        serialize_unit_variant(&'static str, u32, &'static str);
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(&'static str, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant;
    }
}

struct Fields<'a> {
    differ: &'a mut Differ,
    shown: &'a mut Map<String, Value>,
    seen: usize,
    key: String,
}

impl ser::SerializeMap for Fields<'_> {
    type Ok = ();
    type Error = ReadWhole;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Scanned {
        self.key = match read(key) {
            Value::String(name) => name,
            Value::Number(number) if !number.is_f64() => number.to_string(),
            _ => return Err(ReadWhole),
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Scanned {
        let (shown, name) = (&mut *self.shown, std::mem::take(&mut self.key));
        self.seen += 1;
        let key = Key::Field(name.clone());
        self.differ
            .inside(key, |differ| match shown.get_mut(&name) {
                Some(shown) => glance(differ, shown, value),
                None => differ.set(shown.entry(name).or_insert(read(value)).clone()),
            });
        Ok(())
    }

    /// Only a whole reading finds the fields that have gone.
    fn end(self) -> Scanned {
        let has_all = self.seen == self.shown.len();
        has_all.then_some(()).ok_or(ReadWhole)
    }
}

impl ser::SerializeStruct for Fields<'_> {
    type Ok = ();
    type Error = ReadWhole;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Scanned {
        ser::SerializeMap::serialize_entry(self, name, value)
    }

    fn end(self) -> Scanned {
        ser::SerializeMap::end(self)
    }
}

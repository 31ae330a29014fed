//! How each Rust type is laid out as an Arrow column.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int32Array, Int64Array, MapBuilder,
    MapFieldNames, StringBuilder, TimestampNanosecondArray,
};
use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::error::ArrowError;

use crate::joined_texts::JoinedTexts;
use crate::{Attributes, ByKeys, CompactString, Timestamp};

const LONGEST_GUESS: usize = 512;
/// The room that is made for an attribute's key. Most are shorter.
const USUAL_KEY_BYTES: usize = 32;

type Written = Result<ArrayRef, ArrowError>;

pub(crate) trait Column: Sized + 'static {
    fn field(name: &str) -> Field;
    fn write<'a>(values: impl ExactSizeIterator<Item = &'a Self>) -> Written;
    /// Reads the column. The outer `None` means a column of another type, and an inner `None` a
    /// value that this type cannot hold.
    fn read(array: &dyn Array) -> Option<impl Iterator<Item = Option<Self>>>;
}

pub(crate) fn unreadable(column: &str) -> ArrowError {
    ArrowError::SchemaError(format!("column `{column}` is missing or holds an unknown value"))
}

/// A value that is stored as a string.
pub(crate) trait Text: Sized + Clone + 'static {
    /// Clones share memory, so neighbouring rows with one value are read as one copy.
    const IS_SHARED: bool = false;

    fn with_text(&self, write: impl FnOnce(&str));
    fn from_text(text: &str) -> Option<Self>;
}

impl Text for CompactString {
    fn with_text(&self, write: impl FnOnce(&str)) {
        write(self)
    }

    fn from_text(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

impl Text for Arc<str> {
    const IS_SHARED: bool = true;

    fn with_text(&self, write: impl FnOnce(&str)) {
        write(self)
    }

    fn from_text(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

fn write_text<'a, T: Text>(values: impl ExactSizeIterator<Item = Option<&'a T>>) -> Written {
    // Growing the buffer copies it, so estimate its size from the first value.
    let (mut values, mut bytes) = (values.peekable(), 0);
    if let Some(Some(first)) = values.peek() {
        first.with_text(|text| bytes = text.len().min(LONGEST_GUESS));
    }
    // Reserve at least one byte. An empty buffer has no memory behind it, and comparing texts in it is
    // very slow on some processors.
    let mut builder = StringBuilder::with_capacity(values.len(), (values.len() * bytes).max(1));
    for value in values {
        match value {
            Some(value) => value.with_text(|text| builder.append_value(text)),
            None => builder.append_null(),
        }
    }
    Ok(Arc::new(builder.finish()))
}

fn parser<'a, T: Text>() -> impl FnMut(&'a str) -> Option<T> {
    let mut previous: Option<(&str, T)> = None;
    move |text| {
        if !T::IS_SHARED {
            return T::from_text(text);
        }
        if previous.as_ref().is_none_or(|(seen, _)| *seen != text) {
            previous = Some((text, T::from_text(text)?));
        }
        previous.as_ref().map(|(_, value)| value.clone())
    }
}

impl<T: Text> Column for T {
    fn field(name: &str) -> Field {
        Field::new(name, DataType::Utf8, false)
    }

    fn write<'a>(values: impl ExactSizeIterator<Item = &'a Self>) -> Written {
        write_text(values.map(Some))
    }

    fn read(array: &dyn Array) -> Option<impl Iterator<Item = Option<Self>>> {
        let mut parse = parser();
        Some(array.as_string_opt::<i32>()?.iter().map(move |text| parse(text?)))
    }
}

impl<T: Text> Column for Option<T> {
    fn field(name: &str) -> Field {
        Field::new(name, DataType::Utf8, true)
    }

    fn write<'a>(values: impl ExactSizeIterator<Item = &'a Self>) -> Written {
        write_text(values.map(Option::as_ref))
    }

    fn read(array: &dyn Array) -> Option<impl Iterator<Item = Option<Self>>> {
        let mut parse = parser();
        Some(array.as_string_opt::<i32>()?.iter().map(move |text| match text {
            Some(text) => parse(text).map(Some),
            None => Some(None),
        }))
    }
}

macro_rules! plain_column {
    ($type:ty, $array:ty, $data_type:ident, nullable: $nullable:literal, $read:expr) => {
        impl Column for $type {
            fn field(name: &str) -> Field {
                Field::new(name, DataType::$data_type, $nullable)
            }

            fn write<'a>(values: impl ExactSizeIterator<Item = &'a Self>) -> Written {
                Ok(Arc::new(<$array>::from(values.copied().collect::<Vec<_>>())))
            }

            fn read(array: &dyn Array) -> Option<impl Iterator<Item = Option<Self>>> {
                Some(array.as_any().downcast_ref::<$array>()?.iter().map($read))
            }
        }
    };
}

plain_column!(bool, BooleanArray, Boolean, nullable: false, std::convert::identity);
plain_column!(Option<bool>, BooleanArray, Boolean, nullable: true, Some);
plain_column!(i32, Int32Array, Int32, nullable: false, std::convert::identity);
plain_column!(Option<i64>, Int64Array, Int64, nullable: true, Some);
plain_column!(f64, Float64Array, Float64, nullable: false, std::convert::identity);
plain_column!(Option<f64>, Float64Array, Float64, nullable: true, Some);

impl Column for Timestamp {
    fn field(name: &str) -> Field {
        Field::new(name, DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())), false)
    }

    fn write<'a>(values: impl ExactSizeIterator<Item = &'a Self>) -> Written {
        let array = TimestampNanosecondArray::from_iter_values(values.map(|time| time.0));
        Ok(Arc::new(array.with_timezone("UTC")))
    }

    fn read(array: &dyn Array) -> Option<impl Iterator<Item = Option<Self>>> {
        let array = array.as_any().downcast_ref::<TimestampNanosecondArray>()?;
        Some(array.iter().map(|nanos| nanos.map(Timestamp)))
    }
}

impl Attributes {
    /// The column type: a map from text to text.
    pub fn data_type() -> DataType {
        Self::field("attributes").data_type().clone()
    }

    pub fn to_array<'a>(values: impl Iterator<Item = &'a Self>) -> Written {
        let names =
            MapFieldNames { entry: "entries".into(), key: "key".into(), value: "value".into() };
        let values = Vec::from_iter(values);
        let count = values.iter().map(|it| it.iter().len()).sum();
        let keys = StringBuilder::with_capacity(count, count * USUAL_KEY_BYTES);
        // Values may be megabytes long, and a buffer that grows ends up to twice too large.
        let bytes = values.iter().map(|it| it.bytes_of_values()).sum();
        let texts = StringBuilder::with_capacity(count, bytes);
        let mut builder = MapBuilder::with_capacity(Some(names), keys, texts, values.len());
        for attributes in values {
            for (key, value) in attributes.iter() {
                builder.keys().append_value(key);
                builder.values().append_value(value);
            }
            builder.append(true)?;
        }
        Ok(Arc::new(builder.finish()))
    }
}

impl Column for Attributes {
    fn field(name: &str) -> Field {
        let key = Field::new("key", DataType::Utf8, false);
        let value = Field::new("value", DataType::Utf8, true);
        Field::new_map(name, "entries", key, value, false, false)
    }

    fn write<'a>(values: impl ExactSizeIterator<Item = &'a Self>) -> Written {
        Self::to_array(values)
    }

    fn read(array: &dyn Array) -> Option<impl Iterator<Item = Option<Self>>> {
        let map = array.as_map_opt()?;
        let keys = map.keys().as_string_opt::<i32>()?;
        let values = map.values().as_string_opt::<i32>()?;
        let values = Arc::new(JoinedTexts::new((0..values.len()).map(|entry| values.value(entry))));
        let mut known = ByKeys::default();
        Some(map.value_offsets().windows(2).map(move |bounds| {
            let entries = bounds[0] as usize..bounds[1] as usize;
            let own_keys = || entries.clone().map(|entry| keys.value(entry));
            let shared = known.get(own_keys(), || own_keys().map(Box::from).collect());
            Self::within(&values, entries.start, shared)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_of_long_values_takes_no_more_memory_than_they_do() {
        const BYTES: usize = 100_000;
        let row = Attributes::from_iter([("key", "x".repeat(BYTES))]);
        let column = Attributes::to_array(std::iter::repeat_n(&row, 9)).unwrap();
        assert_eq!(column.get_buffer_memory_size() / BYTES, 9);
    }
}

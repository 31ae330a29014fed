//! The hash that a call shares with its repeats.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Date32Type, UInt64Type};
use foldhash::quality::FixedState;

/// Hashes each row of a session's hash, a day, a server, a tool and a hash of the arguments. It is
/// null without a session or without arguments.
pub(super) fn hash_each(columns: &[ArrayRef]) -> ArrayRef {
    let sessions = columns[0].as_primitive::<UInt64Type>();
    let days = columns[1].as_primitive::<Date32Type>();
    let texts @ [_, _, arguments] = [2, 3, 4].map(|index| columns[index].as_string_view());
    let hashes = (0..sessions.len()).map(|row| {
        let texts = texts.map(|it| it.is_valid(row).then(|| it.value(row)));
        FixedState::default().hash_one((sessions.value(row), days.value(row), texts))
    });
    let nulls = NullBuffer::union(sessions.nulls(), arguments.nulls());
    Arc::new(UInt64Array::new(hashes.collect(), nulls))
}

//! `date_bin` cuts at UTC midnight, so local days and hours have functions of their own.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, StringViewBuilder};
use arrow::datatypes::{Date32Type, TimestampNanosecondType};
use chrono::NaiveDate;
use uptake_schemas::{Calendar, Timestamp};

use crate::rollups::QUARTER;
use crate::{Dimension, Period};

pub(super) fn of(
    times: &ArrayRef,
    calendar: Calendar,
    round: fn(NaiveDate) -> NaiveDate,
) -> ArrayRef {
    // Every time zone's midnight is at the start of a quarter of an hour.
    const QUARTER_NANOS: i64 = QUARTER.as_nanos() as i64;
    let mut by_quarter = foldhash::HashMap::default();
    let mut day = |nanos: i64| {
        let day = || Date32Type::from_naive_date(round(calendar.day_of(Timestamp(nanos))));
        *by_quarter.entry(nanos.div_euclid(QUARTER_NANOS)).or_insert_with(day)
    };
    let times = times.as_primitive::<TimestampNanosecondType>().iter();
    Arc::new(Date32Array::from_iter(times.map(|time| time.map(&mut day))))
}

/// The key of each time's hour or minute.
pub(super) fn clock_keys(times: &ArrayRef, unit: Dimension, calendar: Calendar) -> ArrayRef {
    const MINUTE_NANOS: i64 = 60_000_000_000;
    let (mut by_minute, mut keys) = (foldhash::HashMap::default(), StringViewBuilder::new());
    for time in times.as_primitive::<TimestampNanosecondType>() {
        keys.append_option(time.map(|nanos| {
            let key = || Period::of(unit, Timestamp(nanos), calendar).key;
            &*by_minute.entry(nanos.div_euclid(MINUTE_NANOS)).or_insert_with(key)
        }));
    }
    Arc::new(keys.finish())
}

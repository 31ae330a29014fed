//! `date_bin` cuts at UTC midnight, so local days have a function of their own.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array};
use arrow::datatypes::{Date32Type, TimestampNanosecondType};
use chrono::NaiveDate;
use uptake_schemas::{Calendar, Timestamp};

pub(super) fn of(
    times: &ArrayRef,
    calendar: Calendar,
    round: fn(NaiveDate) -> NaiveDate,
) -> ArrayRef {
    const SECOND: i64 = 1_000_000_000;
    // Rows come nearly in order of time, so most share their second with the row before.
    let mut previous = None;
    let mut day = |nanos: i64| {
        let second = nanos.div_euclid(SECOND);
        let known = previous.filter(|&(known, _)| known == second).map(|(_, day)| day);
        let day = known.unwrap_or_else(|| {
            Date32Type::from_naive_date(round(calendar.day_of(Timestamp(nanos))))
        });
        previous = Some((second, day));
        day
    };
    let times = times.as_primitive::<TimestampNanosecondType>().iter();
    Arc::new(Date32Array::from_iter(times.map(|time| time.map(&mut day))))
}

//! `date_bin` cuts at UTC midnight, so local days have a function of their own.

use std::sync::Arc;

use arrow::array::{AsArray, Date32Array};
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampNanosecondType};
use chrono::NaiveDate;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use uptake_schemas::Timestamp;

use crate::Calendar;

pub(super) fn function(
    name: &str,
    calendar: Calendar,
    round: fn(NaiveDate) -> NaiveDate,
) -> ScalarUDF {
    const SECOND: i64 = 1_000_000_000;
    let run = move |arguments: &[ColumnarValue]| {
        let times = &ColumnarValue::values_to_arrays(arguments)?[0];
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
        let days: Date32Array = times.map(|time| time.map(&mut day)).collect();
        Ok(ColumnarValue::Array(Arc::new(days)))
    };
    let time = DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()));
    create_udf(name, vec![time], DataType::Date32, Volatility::Immutable, Arc::new(run))
}

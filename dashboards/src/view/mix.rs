//! The chart of how calls are shared among the busiest clients or tools.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::json;
use uptake_analytics::explore::ByPeriod;
use uptake_analytics::tallies;
use uptake_query::{Dimension, Period, QueryError};

use super::chart::Series;
use super::field::Field;
use super::params::encode;
use super::request::PageRequest;
use super::style::Unit;
use super::table::Table;

/// The last is for all the rest.
const SERIES: [Series; 6] = [
    Series { name: "", class: "ok" },
    Series { name: "", class: "teal" },
    Series { name: "", class: "write" },
    Series { name: "", class: "warn" },
    Series { name: "", class: "pink" },
    Series { name: "", class: "unknown" },
];
const MAX_NAMED: usize = SERIES.len() - 1;

/// A column is named after its value, as in `client:Zed`. `None` if there are no calls, or too many values.
pub(crate) async fn mix_chart(
    request: &PageRequest<'_>,
    dimension: Dimension,
) -> Result<Option<Table<Period>>, QueryError> {
    let found = tallies(&request.selection, &[dimension, request.unit()], None).await?;
    let Some(found) = found.filter(|it| !it.is_empty()) else { return Ok(None) };
    let found = BTreeMap::from_iter(found);
    let totals = found.iter().map(|(key, tally)| (&key[0], tally.calls)).into_grouping_map().sum();
    let has_rest = totals.len() > MAX_NAMED;
    let busiest = totals
        .into_iter()
        .k_smallest_by(MAX_NAMED, |one, other| other.1.total_cmp(&one.1).then(one.0.cmp(other.0)));
    let names = busiest.map(|(name, _)| name).collect_vec();

    let mut by_period = BTreeMap::<String, [f64; SERIES.len()]>::new();
    for (key, tally) in &found {
        let place = names.iter().position(|&name| *name == key[0]).unwrap_or(MAX_NAMED);
        by_period.entry(key[1].clone().unwrap_or_default()).or_default()[place] += tally.calls;
    }
    let values =
        by_period.into_iter().map(|(period, values)| ByPeriod { period, values }).collect_vec();

    let calls = |key: &str, place: usize| {
        Field::new(key, move |all: &[f64; SERIES.len()]| all[place].round() as u64)
    };
    let named = names.iter().enumerate().map(|(place, name)| {
        let value = encode(&json!(name));
        let heading = name.as_deref().unwrap_or("(unknown)");
        Unit::Count
            .of(calls(&format!("{dimension}:{value}"), place), heading)
            .link_only(dimension.into(), &value)
    });
    let columns = named
        .chain(has_rest.then(|| Unit::Count.of(calls("rest", MAX_NAMED), "The rest").unlinked()))
        .collect_vec();
    let title = format!("Calls by {dimension}, per");
    Ok(Some(
        Table::chart(request, "mix_over_time", &title, &values, &SERIES[..columns.len()], columns)
            .wide(),
    ))
}

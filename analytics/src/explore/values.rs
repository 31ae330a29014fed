//! The values that the calls have: suggestions for a filter, and the versions that charts mark.

use chrono::{DateTime, Utc};
use datafusion::prelude::lit;
use serde::Deserialize;
use uptake_query::{Dimension, Filter, QueryError, Selection};
use uptake_schemas::DAY;

const MAX_SUGGESTIONS: usize = 20;
/// A version is new if it had no call in so many days before a range.
const DAYS_UNSEEN: u32 = 28;
const MAX_VERSIONS: usize = 500;

/// The values of a dimension that are like `typed`, with the likest and then the busiest first. They hold
/// it in any letter case, or differ from it by a slip of the hand.
pub async fn values_like(
    selection: &Selection<'_>,
    dimension: Dimension,
    typed: &str,
) -> Result<Vec<String>, QueryError> {
    #[derive(Deserialize)]
    struct Found {
        value: String,
    }
    let wanted = typed.trim().to_lowercase();
    let slips = (wanted.chars().count() / 4).min(2);
    let calls = selection.call_rollups_by(&[dimension])?.with_column("wanted", lit(wanted))?;
    let sql = format!(
        "SELECT value FROM (SELECT CAST({} AS VARCHAR) AS value, wanted, sum(weight) AS calls FROM selected GROUP BY 1, 2)
         WHERE strpos(lower(value), wanted) > 0 OR levenshtein(lower(value), wanted) <= {slips}
         ORDER BY lower(value) = wanted DESC, strpos(lower(value), wanted) > 0 DESC, calls DESC, value
         LIMIT {MAX_SUGGESTIONS}",
        dimension.sql()
    );
    let found: Vec<Found> = selection.fetch(calls, &sql).await?;
    Ok(found.into_iter().map(|it| it.value).collect())
}

/// The first call of a version that came after another.
#[derive(Deserialize)]
pub struct Release {
    pub server: Option<String>,
    pub version: String,
    pub time: DateTime<Utc>,
}

/// The releases of the selection's server and environment that may be in its range, in order of time.
pub async fn releases_in(selection: &Selection<'_>) -> Result<Vec<Release>, QueryError> {
    let Filter { from, to, server, environment, exclude_test, .. } = selection.filter.clone();
    let calendar = selection.snapshot.calendar;
    // Whole days come from rollups.
    let from = from.map(|from| calendar.start_of(calendar.day_of(from - DAY * DAYS_UNSEEN)));
    let to = to.map(|to| calendar.start_of(calendar.first_whole_day_from(to)));
    let wider = selection.snapshot.select(Filter {
        from,
        to,
        server,
        environment,
        exclude_test,
        ..Filter::default()
    })?;
    let sql = format!(
        "SELECT server, server_version AS version, min(time) AS time FROM selected
         WHERE server_version IS NOT NULL GROUP BY 1, 2 ORDER BY 3, 1, 2 LIMIT {MAX_VERSIONS}"
    );
    let mut releases: Vec<Release> =
        wider.fetch(wider.call_rollups_by(&[Dimension::ServerVersion])?, &sql).await?;
    let mut servers = std::collections::BTreeSet::new();
    releases.retain(|release| !servers.insert(release.server.clone()));
    Ok(releases)
}

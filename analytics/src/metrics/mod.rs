//! The figures of a selection of calls.

mod active;
mod attempts;
mod breakdown;
mod callers;
mod excluded;
mod figures;
mod groups;
mod measure;
mod measure_set;
mod notes;
mod row;
mod sums;
mod tallies;
mod windows;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::Timestamp;

pub use active::{Active, active_callers};
pub(crate) use attempts::{reached_tool, real_tools};
pub use breakdown::{figures_by, total_figures};
pub use callers::CallerTotals;
pub use excluded::ExcludedCounts;
use excluded::excluded_counts;
pub use figures::Figures;
pub(crate) use groups::Grouping;
pub use measure::Measure;
use measure_set::MeasureSet;
pub use notes::{
    note_on_expiry, note_on_future_calls, note_on_sampling, notes_on_coverage,
    notes_on_excluded_rows,
};
pub use row::{Attempt, BreakdownRow};
pub use tallies::{Tallies, Tally, tallies};
use uptake_query::{Dimension, QueryError, Selection, why_empty};
pub(crate) use windows::figures_in_windows;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Metrics {
    pub server: Option<String>,
    pub environment: Option<String>,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
    #[schemars(with = "String")]
    pub timezone: chrono_tz::Tz,
    /// The plan's limit on the error rate.
    pub error_rate_limit: f64,
    pub totals: Figures,
    pub rows: Vec<BreakdownRow>,
    pub active: Vec<Active>,
    pub apart: ExcludedCounts,
    /// What the figures rest on, and how to supply what is missing.
    pub notes: Vec<String>,
}

/// Everything that `uptake metrics` prints.
pub async fn compute_metrics(
    selection: &Selection<'_>,
    dimensions: &[Dimension],
    measures: &[Measure],
    now: Timestamp,
) -> Result<Metrics, QueryError> {
    let Selection { snapshot, filter } = selection;
    // Each of these holds many distinct ids in memory, so they run one after the other.
    let totals = total_figures(selection, measures).await?;
    let rows = figures_by(selection, dimensions, measures).await?;
    let active = match MeasureSet::of(measures).has_distinct_counts() {
        true => active_callers(selection, &totals, now).await?,
        false => Vec::new(),
    };
    let excluded = excluded_counts(selection).await?;

    let mut notes = Vec::from_iter(why_empty(selection, totals.calls).await?);
    notes.extend(note_on_expiry(selection));
    notes.extend(note_on_future_calls(selection, now).await?);
    notes.extend(note_on_sampling(&totals));
    notes.extend(notes_on_coverage(&totals));
    notes.extend(notes::notes_on_excluded(&excluded, filter));
    Ok(Metrics {
        server: filter.server.clone(),
        environment: filter.environment.clone(),
        from: filter.from.map(Timestamp::to_utc),
        to: filter.to.map(Timestamp::to_utc),
        timezone: snapshot.calendar.0,
        error_rate_limit: snapshot.thresholds().error_rate,
        totals,
        rows,
        active,
        apart: excluded,
        notes,
    })
}

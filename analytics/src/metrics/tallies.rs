//! Only the calls and errors of a breakdown, which is all that comparing two ranges takes.

use datafusion::prelude::*;
use foldhash::HashMap;
use uptake_query::{Dimension, QueryError, Selection};

use super::callers::is_among_callers;
use super::groups::Grouping;
use super::measure_set::MeasureSet;
use super::sums::Sums;

const MAX_GROUPS: usize = 200_000;

/// Some calls and their errors, weighted by sampling.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub calls: f64,
    pub errors: f64,
}

/// By the value of each dimension.
pub type Tallies = HashMap<Vec<Option<String>>, Tally>;

/// `None` if there are too many groups. `callers` are the only wanted values of the first dimension, which
/// is then the user or the tenant. A few others may come too.
pub async fn tallies(
    selection: &Selection<'_>,
    dimensions: &[Dimension],
    callers: Option<&[Option<&str>]>,
) -> Result<Option<Tallies>, QueryError> {
    let mut rollups = selection.call_rollups_by(dimensions)?;
    if let Some(ids) = callers {
        rollups = rollups.filter(is_among_callers(dimensions[0], ids).unwrap_or(lit(false)))?;
    }
    let groups = Grouping { selection, rollups, dimensions }
        .figures(MeasureSet::of(&[]), MAX_GROUPS)
        .await?;
    let tally = |(key, sums): (_, Sums)| {
        let calls = sums.calls();
        (key, Tally { calls, errors: calls * sums.figures(calls).error_rate.unwrap_or(0.0) })
    };
    Ok(groups.map(|groups| groups.into_iter().map(tally).collect()))
}

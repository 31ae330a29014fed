//! Only the calls and errors of a breakdown, which is all that comparing two ranges takes.

use datafusion::prelude::*;
use foldhash::HashMap;
use uptake_query::{Dimension, QueryError, Selection, is_among};

use super::groups::Grouping;
use super::measure_set::MeasureSet;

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
        let column = dimensions[0].sql();
        let is_known = is_among(&column, ids.iter().copied().flatten(), ids.len());
        let is_unknown = ids.contains(&None).then(|| col(&column).is_null());
        rollups = rollups.filter(
            is_known.into_iter().chain(is_unknown).reduce(Expr::or).unwrap_or(lit(false)),
        )?;
    }
    let groups = Grouping { selection, rollups, dimensions }
        .figures(MeasureSet::of(&[]), MAX_GROUPS)
        .await?;
    let tallies = |groups: super::groups::Groups| {
        let tally = |(key, sums): (_, super::sums::Sums)| {
            let calls = sums.calls();
            (key, Tally { calls, errors: calls * sums.figures(calls).error_rate.unwrap_or(0.0) })
        };
        groups.into_iter().map(tally).collect()
    };
    Ok(groups.map(tallies))
}

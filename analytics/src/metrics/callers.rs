//! The users or tenants with the most calls. There can be millions, so only the wanted rows of the
//! table get their distinct counts.

use std::collections::HashMap;

use datafusion::prelude::*;
use serde::Deserialize;
use uptake_query::{Dimension, PagedRows, QueryError, RowRange, Selection, is_among};

use super::breakdown::{MAX_GROUPS, too_many_groups};
use super::figures::Figures;
use super::row::BreakdownRow;

/// Some rows of a breakdown by tenant or by user, with the most calls first. Their figures are only
/// the calls, the errors, the error rate, and a tenant's users or a user's sessions.
pub async fn busiest_callers(
    selection: &Selection<'_>,
    dimension: Dimension,
    range: RowRange,
) -> Result<PagedRows<BreakdownRow>, QueryError> {
    #[derive(Deserialize)]
    struct Caller {
        id: Option<String>,
        calls: f64,
        errors: f64,
        callers: usize,
    }
    let sql = format!(
        "SELECT *, count(*) OVER () AS callers FROM (
             SELECT {} AS id, sum(weight) AS calls, sum(CASE WHEN status <> 'ok' THEN weight ELSE 0 END) AS errors
             FROM selected GROUP BY 1)
         ORDER BY round(calls) DESC, id NULLS FIRST LIMIT {}",
        dimension.sql(),
        range.skip.saturating_add(range.most).min(MAX_GROUPS + 1)
    );
    let mut callers: Vec<Caller> = selection.fetch(selection.call_rollups()?, &sql).await?;
    if callers.len() > MAX_GROUPS {
        return Err(too_many_groups());
    }
    let total = callers.first().map_or(0, |caller| caller.callers);
    callers.drain(..range.skip.min(callers.len()));

    let ids = Vec::from_iter(callers.iter().map(|caller| caller.id.as_deref()));
    let counts = distinct_counts(selection, dimension, &ids).await?;
    let row = |Caller { id, calls, errors, .. }| {
        let count = counts.get(&id).copied();
        let figures = Figures {
            calls: calls.round() as u64,
            errors: errors.round() as u64,
            error_rate: Some(errors / calls),
            users: count.filter(|_| dimension == Dimension::Tenant),
            sessions: count.filter(|_| dimension != Dimension::Tenant),
            ..Figures::default()
        };
        BreakdownRow { keys: vec![(dimension, id)], figures, attempt: None }
    };
    Ok(PagedRows { rows: callers.into_iter().map(row).collect(), total })
}

/// The users of each of these tenants, or the sessions of each of these users.
async fn distinct_counts(
    selection: &Selection<'_>,
    dimension: Dimension,
    ids: &[Option<&str>],
) -> Result<HashMap<Option<String>, u64>, QueryError> {
    #[derive(Deserialize)]
    struct Counted {
        id: Option<String>,
        count: u64,
    }
    let column = dimension.sql();
    let is_known = is_among(&column, ids.iter().copied().flatten(), ids.len());
    let is_unknown = ids.contains(&None).then(|| col(&column).is_null());
    let Some(is_wanted) = is_known.into_iter().chain(is_unknown).reduce(Expr::or) else {
        return Ok(HashMap::new());
    };
    let count = if dimension == Dimension::Tenant {
        "count_texts(user_id)"
    } else {
        "count_ids(session_ids)"
    };
    let sql = format!("SELECT {column} AS id, {count} AS count FROM selected GROUP BY 1");
    let counted: Vec<Counted> =
        selection.fetch(selection.call_rollups()?.filter(is_wanted)?, &sql).await?;
    Ok(counted.into_iter().map(|it| (it.id, it.count)).collect())
}

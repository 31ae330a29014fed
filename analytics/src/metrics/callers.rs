//! The users or tenants with the most calls. There can be millions, so their calls are added up once,
//! and only the wanted rows of a table get their distinct counts.

use std::cmp::Reverse;

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::*;
use foldhash::HashMap;
use itertools::Itertools;
use serde::Deserialize;
use uptake_query::{
    Dimension, PagedRows, QueryError, RowRange, Selection, for_each_batch, is_among,
};

use super::breakdown::{MAX_GROUPS, too_many_groups};
use super::figures::Figures;
use super::row::BreakdownRow;

/// One user's or tenant's calls and errors, weighted by sampling.
#[derive(Clone, Copy, Default)]
struct Total {
    calls: f64,
    errors: f64,
}

/// The total of each user, or of each tenant.
#[derive(Default)]
struct TotalsById {
    by_id: HashMap<String, Total>,
    without_id: Option<Total>,
    bytes_of_ids: usize,
}

impl TotalsById {
    fn add(&mut self, id: Option<&str>, weight: f64, has_failed: bool) {
        let total = match id.map(|id| (id, self.by_id.get_mut(id))) {
            None => self.without_id.get_or_insert_default(),
            Some((_, Some(total))) => total,
            Some((id, None)) => {
                self.bytes_of_ids += id.len();
                self.by_id.entry(id.into()).or_default()
            }
        };
        total.calls += weight;
        total.errors += if has_failed { weight } else { 0.0 };
    }

    fn bytes(&self) -> usize {
        self.by_id.capacity() * size_of::<(String, Total)>() + self.bytes_of_ids
    }
}

/// The calls and errors of every user and every tenant in a selection.
pub struct CallerTotals<'a> {
    pub(crate) selection: &'a Selection<'a>,
    users: TotalsById,
    tenants: TotalsById,
    _memory: MemoryReservation,
}

impl<'a> CallerTotals<'a> {
    pub async fn of(selection: &'a Selection<'a>) -> Result<Self, QueryError> {
        let memory = selection.snapshot.reservation("the totals of users and tenants");
        let (mut users, mut tenants) = (TotalsById::default(), TotalsById::default());
        let has_failed = col("status").not_eq(lit("ok")).alias("has_failed");
        let columns = [col("user_id"), col("tenant_id"), col("weight"), has_failed];
        for_each_batch(selection.call_rollups()?.select(columns)?, |batch| {
            let weights = batch["weight"].as_primitive::<Float64Type>().values();
            let failures = batch["has_failed"].as_boolean().values();
            for (totals, column) in [(&mut users, "user_id"), (&mut tenants, "tenant_id")] {
                let ids = batch[column].as_string_view();
                for (id, &weight, has_failed) in itertools::izip!(ids, weights, failures) {
                    totals.add(id, weight, has_failed);
                }
            }
            Ok(memory.try_resize(users.bytes() + tenants.bytes())?)
        })
        .await?;
        Ok(Self { selection, users, tenants, _memory: memory })
    }

    fn by(&self, dimension: Dimension) -> &TotalsById {
        if dimension == Dimension::Tenant { &self.tenants } else { &self.users }
    }

    /// The calls of the `most` busiest users or tenants together, or `None` if no call names one.
    pub(crate) fn calls_of_top(&self, dimension: Dimension, most: usize) -> Option<f64> {
        let calls = self.by(dimension).by_id.values().map(|total| total.calls);
        calls.k_largest_by(most, f64::total_cmp).sum1()
    }

    /// Some rows of a breakdown by tenant or by user, with the most calls first. Their figures are
    /// only the calls, the errors, the error rate, and a tenant's users or a user's sessions.
    pub async fn busiest(
        &self,
        dimension: Dimension,
        range: RowRange,
    ) -> Result<PagedRows<BreakdownRow>, QueryError> {
        let TotalsById { by_id, without_id, .. } = self.by(dimension);
        let all_rows = by_id.len() + usize::from(without_id.is_some());
        let end = range.skip.saturating_add(range.most).min(all_rows);
        if end > MAX_GROUPS {
            return Err(too_many_groups());
        }
        let callers = (by_id.iter().map(|(id, total)| (Some(id.as_str()), *total)))
            .chain(without_id.map(|total| (None, total)))
            .k_smallest_by_key(end, |&(id, total)| (Reverse(total.calls.round() as u64), id))
            .skip(range.skip)
            .collect_vec();

        let ids = callers.iter().map(|(id, _)| *id).collect_vec();
        let counts = distinct_counts(self.selection, dimension, &ids).await?;
        let row = |(id, Total { calls, errors }): (Option<&str>, Total)| {
            let id = id.map(str::to_owned);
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
        Ok(PagedRows { rows: callers.into_iter().map(row).collect(), total: all_rows })
    }
}

/// A test for the calls of these users or tenants, where `None` stands for the calls that name none. There is
/// no test if there are no ids.
pub(super) fn is_among_callers(dimension: Dimension, ids: &[Option<&str>]) -> Option<Expr> {
    let column = dimension.sql();
    let is_known = is_among(&column, ids.iter().copied().flatten(), ids.len());
    let is_unknown = ids.contains(&None).then(|| col(&column).is_null());
    is_known.into_iter().chain(is_unknown).reduce(Expr::or)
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
    let Some(is_wanted) = is_among_callers(dimension, ids) else {
        return Ok(HashMap::default());
    };
    let count = if dimension == Dimension::Tenant {
        "count_texts(user_id)"
    } else {
        "count_sessions(session_ids)"
    };
    let sql = format!("SELECT {column} AS id, {count} AS count FROM selected GROUP BY 1");
    let counted: Vec<Counted> =
        selection.fetch(selection.call_rollups()?.filter(is_wanted)?, &sql).await?;
    Ok(counted.into_iter().map(|it| (it.id, it.count)).collect())
}

//! The users or tenants with the most calls. There can be millions, so their calls are added up once,
//! and only the wanted users get their sessions counted.

use std::cmp::Reverse;

use arrow::array::{AsArray, StringViewArray};
use arrow::datatypes::Float64Type;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::*;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Deserialize;
use uptake_query::{
    Dimension, IdNumbers, PagedRows, QueryError, RowRange, Selection, for_each_batch, is_among,
};

use super::breakdown::{MAX_GROUPS, too_many_groups};
use super::figures::Figures;
use super::row::BreakdownRow;

/// One user's or tenant's calls and errors, weighted by sampling.
#[derive(Clone, Copy, Default)]
struct Total {
    calls: f64,
    errors: f64,
    /// For a tenant, the number of its users.
    users: u32,
    /// For a user, the number of the tenant that they were last seen with.
    tenant: Option<u32>,
}

/// The total of each user, or of each tenant.
#[derive(Default)]
struct TotalsById {
    ids: IdNumbers,
    /// By the ids' numbers.
    totals: Vec<Total>,
}

impl TotalsById {
    /// The number of each row's id, each of which then has a total.
    fn numbers_of(&mut self, ids: &StringViewArray) -> Vec<usize> {
        let numbers = self.ids.numbers_of(ids);
        self.totals.resize(self.ids.count(), Total::default());
        numbers
    }

    /// The ids that have calls, with their totals. `None` stands for the calls that name none.
    fn iter(&self) -> impl Iterator<Item = (Option<&str>, Total)> {
        let with_calls = self.totals.iter().enumerate().filter(|(_, total)| total.calls > 0.0);
        with_calls.map(|(number, total)| (self.ids.id_of(number), *total))
    }

    fn bytes(&self) -> usize {
        self.ids.bytes() + self.totals.capacity() * size_of::<Total>()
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
        let mut pairs = HashSet::<(u32, u32)>::default();
        let has_failed = col("status").not_eq(lit("ok")).alias("has_failed");
        let columns = [col("user_id"), col("tenant_id"), col("weight"), has_failed];
        for_each_batch(selection.call_rollups()?.select(columns)?, |batch| {
            let rows = itertools::izip!(
                users.numbers_of(batch["user_id"].as_string_view()),
                tenants.numbers_of(batch["tenant_id"].as_string_view()),
                batch["weight"].as_primitive::<Float64Type>().values(),
                batch["has_failed"].as_boolean().values(),
            );
            for (user, tenant, &weight, has_failed) in rows {
                let (of_user, of_tenant) = (&mut users.totals[user], &mut tenants.totals[tenant]);
                let (user, tenant) = (user as u32, tenant as u32);
                let has_moved = user != 0 && of_user.tenant.replace(tenant) != Some(tenant);
                of_tenant.users += u32::from(has_moved && pairs.insert((user, tenant)));
                for total in [of_user, of_tenant] {
                    total.calls += weight;
                    total.errors += if has_failed { weight } else { 0.0 };
                }
            }
            let of_pairs = pairs.capacity() * size_of::<(u32, u32)>();
            Ok(memory.try_resize(users.bytes() + tenants.bytes() + of_pairs)?)
        })
        .await?;
        Ok(Self { selection, users, tenants, _memory: memory })
    }

    fn by(&self, dimension: Dimension) -> &TotalsById {
        if dimension == Dimension::Tenant { &self.tenants } else { &self.users }
    }

    /// The calls of the `most` busiest users or tenants together, or `None` if no call names one.
    pub(crate) fn calls_of_top(&self, dimension: Dimension, most: usize) -> Option<f64> {
        let calls = self.by(dimension).iter().filter_map(|(id, total)| id.and(Some(total.calls)));
        calls.k_largest_by(most, f64::total_cmp).sum1()
    }

    /// Some rows of a breakdown by tenant or by user, with the most calls first. Their figures are
    /// only the calls, the errors, the error rate, and a tenant's users or a user's sessions.
    pub async fn busiest(
        &self,
        dimension: Dimension,
        range: RowRange,
    ) -> Result<PagedRows<BreakdownRow>, QueryError> {
        let all = self.by(dimension);
        let all_rows = all.iter().count();
        let end = range.skip.saturating_add(range.most).min(all_rows);
        if end > MAX_GROUPS {
            return Err(too_many_groups());
        }
        let callers = all
            .iter()
            .k_smallest_by_key(end, |&(id, total)| (Reverse(total.calls.round() as u64), id))
            .skip(range.skip)
            .collect_vec();

        let is_by_tenant = dimension == Dimension::Tenant;
        let users = callers.iter().filter(|_| !is_by_tenant).map(|(id, _)| *id).collect_vec();
        let sessions = sessions_of(self.selection, &users).await?;
        let row = |(id, Total { calls, errors, users, .. }): (Option<&str>, Total)| {
            let id = id.map(str::to_owned);
            let figures = Figures {
                calls: calls.round() as u64,
                errors: errors.round() as u64,
                error_rate: Some(errors / calls),
                users: is_by_tenant.then_some(users.into()),
                sessions: sessions.get(&id).copied(),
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

/// The number of sessions of each of these users.
async fn sessions_of(
    selection: &Selection<'_>,
    users: &[Option<&str>],
) -> Result<HashMap<Option<String>, u64>, QueryError> {
    #[derive(Deserialize)]
    struct Counted {
        user_id: Option<String>,
        sessions: u64,
    }
    let Some(is_wanted) = is_among_callers(Dimension::User, users) else {
        return Ok(HashMap::default());
    };
    let sql = "SELECT user_id, count_ids(session_ids) AS sessions FROM selected GROUP BY 1";
    let counted: Vec<Counted> =
        selection.fetch(selection.call_rollups()?.filter(is_wanted)?, sql).await?;
    Ok(counted.into_iter().map(|it| (it.user_id, it.sessions)).collect())
}

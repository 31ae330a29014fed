//! Reads the sets of users, tenants or sessions that rollups hold. An id is its keyed hash.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::TimestampNanosecondType;
use datafusion::prelude::*;
use itertools::{EitherOrBoth, Itertools};
use uptake_schemas::Timestamp;

use crate::functions::UdfSpec;
use crate::functions::ids::{ids_among, ids_in};
use crate::{Dimension, Period, QueryError, Selection, Snapshot, for_each_batch};

/// Some ids, in order, so that two sets are compared in one pass over both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IdSet(Vec<u64>);

impl IdSet {
    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// Each id of either set, with the sets that have it.
    fn beside(&self, other: &Self) -> impl Iterator<Item = EitherOrBoth<u64>> {
        self.0.iter().copied().merge_join_by(other.0.iter().copied(), u64::cmp)
    }

    pub fn union(&self, other: &Self) -> Self {
        let mut ids = Vec::with_capacity(self.0.len() + other.0.len());
        self.beside(other).for_each(|id| ids.push(id.into_left()));
        Self(ids)
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(self.beside(other).filter_map(EitherOrBoth::just_left).collect())
    }

    /// How many ids both sets have.
    pub fn count_shared_with(&self, other: &Self) -> u64 {
        self.beside(other).filter(EitherOrBoth::is_both).count() as u64
    }
}

/// Each row's `time`, and its set in this column.
fn sets_in<'a>(
    batch: &'a RecordBatch,
    column: &str,
) -> impl Iterator<Item = (Timestamp, &'a [u8])> + use<'a> {
    let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
    let sets = batch[column].as_binary_view().iter().map(Option::unwrap_or_default);
    times.iter().copied().map(Timestamp).zip(sets)
}

/// Shows `visit` each id in one column of these rollups, once for each rollup that has it.
pub(crate) async fn for_each_id(
    rollups: DataFrame,
    column: &str,
    mut visit: impl FnMut(u64),
) -> Result<(), QueryError> {
    for_each_batch(rollups.select_columns(&[column])?, |batch| {
        batch[column].as_binary_view().iter().flatten().flat_map(ids_in).for_each(&mut visit);
        Ok(())
    })
    .await
}

/// Shows `visit` each of the wanted ids that one column of these rollups has, with its rollup's `time`.
/// An id comes once for each rollup that has it.
pub async fn for_each_id_among(
    rollups: DataFrame,
    column: &str,
    mut wanted: Vec<u64>,
    mut visit: impl FnMut(Timestamp, u64),
) -> Result<(), QueryError> {
    wanted.sort_unstable();
    for_each_batch(rollups.select_columns(&["time", column])?, |batch| {
        for (time, set) in sets_in(batch, column) {
            ids_among(set, &wanted).for_each(|id| visit(time, id));
        }
        Ok(())
    })
    .await
}

impl Snapshot {
    /// Makes a set of each row's id, for `count_ids`. That is quicker than `count(DISTINCT id)`.
    pub fn set_of(&self, id: Expr) -> Expr {
        let hash = UdfSpec::IdHash(self.id_key()).named("id_hash").call(vec![id]);
        UdfSpec::IdSet.named("id_set").call(vec![hash])
    }
}

impl Selection<'_> {
    /// The users of these rollups.
    pub async fn users_in(&self, rollups: DataFrame) -> Result<IdSet, QueryError> {
        Ok(self.merged_users(rollups, "").await?.pop().unwrap_or_default().1)
    }

    /// The users of each period that has any in these rollups, by its start.
    pub async fn users_by(
        &self,
        rollups: DataFrame,
        unit: Dimension,
    ) -> Result<BTreeMap<Timestamp, IdSet>, QueryError> {
        let periods = self.merged_users(rollups, &format!("GROUP BY {}", unit.sql())).await?;
        let start_of = |time| Period::start_of(unit, time, self.snapshot.calendar);
        let with_users = periods.into_iter().filter(|(_, users)| users.count() > 0);
        Ok(with_users.map(|(time, users)| (start_of(time), users)).collect())
    }

    /// The earliest time and the users of each group.
    async fn merged_users(
        &self,
        rollups: DataFrame,
        group_by: &str,
    ) -> Result<Vec<(Timestamp, IdSet)>, QueryError> {
        let sql = format!(
            "SELECT min(time) AS time, merge_ids(user_ids) AS users FROM selected {group_by}"
        );
        let mut groups = Vec::new();
        for_each_batch(self.query(rollups, &sql).await?, |batch| {
            let sets = sets_in(batch, "users");
            groups.extend(sets.map(|(time, set)| (time, IdSet(ids_in(set).collect()))));
            Ok(())
        })
        .await?;
        Ok(groups)
    }
}

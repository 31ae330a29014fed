//! Figures without a pass over every call.
//!
//! Each large file of calls gets a file of tallies, with the columns in [`uptake_schemas::tally`]. A
//! query over [`Selection::rollups`] reads those where they can answer it, and takes every other call
//! as a tally of one. So it is the same SQL either way, and its answer is the same.

mod batches;
pub(crate) mod columns;

use std::collections::{HashMap, HashSet};

use datafusion::prelude::*;
use uptake_schemas::{Calendar, Plan, Table, Timestamp};
use uptake_store::{DataFile, FileId, TableSnapshot};

pub(crate) use batches::ShortBatches;

/// Rises whenever the same calls would give other tallies.
const VERSION: u32 = 2;

/// What tallies take from the plan and the store. All else in the plan joins at query time.
#[derive(Clone)]
pub(crate) struct RollupBasis {
    pub calendar: Calendar,
    /// Of a call: the plan lists its user or its tenant as a test.
    pub is_test_caller: Option<Expr>,
    pub hash: String,
}

impl RollupBasis {
    pub fn new(plan: Option<&Plan>, tables: &TableSnapshot) -> Self {
        let calendar = Calendar(plan.map(|plan| plan.timezone).unwrap_or_default());
        let test_ids = plan
            .into_iter()
            .flat_map(|it| [("user_id", &it.test.users), ("tenant_id", &it.test.tenants)]);
        let test_ids = Vec::from_iter(test_ids.filter(|(_, ids)| !ids.is_empty()));
        let is_marked = test_ids
            .iter()
            .map(|(column, ids)| col(*column).in_list(ids.iter().map(lit).collect(), false));
        let all = serde_json::json!([
            VERSION,
            calendar.0,
            test_ids,
            tables.retention_state().erased.is_empty()
        ]);
        let hash = blake3::hash(all.to_string().as_bytes()).to_hex()[..32].into();
        Self { calendar, is_test_caller: is_marked.reduce(Expr::or), hash }
    }

    /// By file of calls, its file of tallies.
    pub fn rollups(&self, tables: &TableSnapshot) -> HashMap<FileId, FileId> {
        let pair = |file: &DataFile| {
            file.summary
                .rollups
                .as_ref()
                .filter(|it| it.basis == self.hash)
                .map(|it| (it.of, file.id))
        };
        tables.files(Table::Rollups).filter_map(|file| pair(file)).collect()
    }

    /// Which of the wanted files of calls can be read as tallies, by a query that tells the times on
    /// either side of each cut apart.
    pub fn split(
        &self,
        tables: &TableSnapshot,
        cuts: &[Timestamp],
        is_wanted: impl Fn(&DataFile) -> bool,
    ) -> Split {
        let is_whole = |file: &DataFile| {
            let mut inside =
                cuts.iter().filter(|&&cut| file.time.first < cut && cut <= file.time.last);
            inside.all(|&cut| self.calendar.start_of(self.calendar.day_of(cut)) == cut)
        };
        let (known, mut split) = (self.rollups(tables), Split::default());
        // It is the scan of calls that refuses to do without a damaged file.
        split.has_rest = !tables.damaged.is_empty();
        for file in tables.files(Table::Calls).filter(|file| is_wanted(file)) {
            match known.get(&file.id).filter(|_| is_whole(file)) {
                Some(&rollups) => split.files.extend([file.id, rollups]),
                None => split.has_rest = true,
            }
        }
        split
    }
}

#[derive(Default)]
pub(crate) struct Split {
    /// The tallies to read, and the calls that they stand for.
    pub files: HashSet<FileId>,
    pub has_rest: bool,
}

impl Split {
    pub fn has(&self, file: &DataFile) -> bool {
        self.files.contains(&file.id)
    }
}

//! Rollups, which let figures be computed without reading every call. A rollup is one row that sums
//! the calls of a day which agree in every column of [`uptake_schemas::rollup`].
//!
//! Each large file of calls gets a file of rollups. A query reads those where they can answer it,
//! and treats every other call as a rollup of one. The SQL is the same either way, and so is the
//! answer.

mod batches;
pub(crate) mod columns;

use std::collections::{HashMap, HashSet};

use datafusion::prelude::*;
use uptake_schemas::{Calendar, Plan, Table, Timestamp};
use uptake_store::{DataFile, FileId, TableSnapshot};

pub(crate) use batches::ShortBatches;

/// The version of the rollups' definition. Raise it whenever the same calls would give other
/// rollups.
const VERSION: u32 = 2;

/// The settings that stored rollups depend on. Rollups made under another basis are not used. The
/// rest of the plan is joined at query time.
#[derive(Clone)]
pub(crate) struct RollupBasis {
    pub calendar: Calendar,
    /// True of a call whose user or tenant the plan lists as test traffic.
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

    /// For each file of calls that has rollups under this basis, the file that holds them.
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

    /// Finds which wanted files of calls can be read as rollups. A file cannot if one of `cuts`
    /// falls inside it at any time but midnight.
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
        let known = self.rollups(tables);
        // The scan of calls must run if a file is quarantined, since that scan reports the damage.
        let mut split = Split { files: HashSet::new(), has_rest: !tables.damaged.is_empty() };
        for file in tables.files(Table::Calls).filter(|file| is_wanted(file)) {
            match known.get(&file.id).filter(|_| is_whole(file)) {
                Some(&rollups) => split.files.extend([file.id, rollups]),
                None => split.has_rest = true,
            }
        }
        split
    }
}

/// Which files a query reads as rollups.
#[derive(Default)]
pub(crate) struct Split {
    /// The files of rollups to read, and the files of calls that they replace.
    pub files: HashSet<FileId>,
    /// Whether some calls must still be read one by one.
    pub has_rest: bool,
}

impl Split {
    pub fn has(&self, file: &DataFile) -> bool {
        self.files.contains(&file.id)
    }
}

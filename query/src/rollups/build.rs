//! Builds the rollups of a batch: from its earlier rollups where it has some, and from single calls
//! elsewhere.

use std::sync::Arc;

use datafusion::prelude::*;
use foldhash::HashSet;
use itertools::Itertools;
use uptake_schemas::Table;
use uptake_store::{DataFile, RollupSource, RollupWriter, TableSnapshot, Transaction};

use super::daily::DailyTable;
use super::slices::slices;
use super::summands::Summands;
use super::{Batch, Kind, RowSet};
use crate::tables::calls::{CallFiles, CallsTable, Detail};
use crate::tables::columns::Columns;
use crate::tables::scan::Files;
use crate::{QueryError, Snapshot};

/// Adds the rollups of these files of calls to the transaction, in place of any that they had.
pub(super) async fn build(
    snapshot: &Snapshot,
    transaction: &mut Transaction,
    calls: Vec<Arc<DataFile>>,
) -> Result<(), QueryError> {
    let ids = HashSet::from_iter(calls.iter().map(|file| file.id));
    let is_inside = |it: &&Batch| it.calls.iter().all(|file| ids.contains(&file.id));
    let earlier = snapshot.files.batches.iter().filter(is_inside).collect_vec();
    let summed_up: HashSet<_> = earlier.iter().flat_map(|it| &it.calls).map(|it| it.id).collect();
    let single_calls = CallFiles {
        tables: Arc::new(TableSnapshot::clone(transaction)),
        calls: calls.iter().filter(|file| !summed_up.contains(&file.id)).cloned().collect(),
        shared: Arc::default(),
        ..snapshot.files.of_single_calls(|_| false)
    };
    let columns = Arc::new(Columns::facts(&snapshot.files.basis));
    let sources = Sources { snapshot, single_calls: single_calls.into(), earlier, columns };

    let time = Batch::time_of(&calls);
    // Dependencies have rows of their own. All other kinds share one reading of the calls.
    let (of_dependencies, of_calls): (Vec<_>, Vec<_>) =
        Kind::ALL.iter().partition(|kind| kind.rows == RowSet::Dependencies);
    for (rows, kinds) in [(RowSet::Dependencies, of_dependencies), (RowSet::All, of_calls)] {
        let calls = Summands::of_calls(snapshot, sources.single_calls(rows)?, &kinds).await?;
        for kind in kinds {
            let source = RollupSource {
                of: ids.iter().copied().sorted().collect(),
                kind: kind.name.into(),
                basis: snapshot.files.basis.hash.clone(),
                pins_files: ids.len() > 1,
            };
            transaction.add_rollups(sources.write(kind, &calls).await?, time, source).await?;
            transaction.flush().await?;
        }
    }

    let is_replaced = |file: &&Arc<DataFile>| {
        let source = file.summary.rollups.as_ref();
        source.is_some_and(|it| {
            !DailyTable::is_name(&it.kind) && it.of.iter().any(|id| ids.contains(id))
        })
    };
    for file in snapshot.tables.files(Table::Rollups).filter(is_replaced) {
        transaction.remove(file).await?;
    }
    Ok(())
}

/// What a batch's rollups are made from.
struct Sources<'a> {
    snapshot: &'a Snapshot,
    /// The batches that it merges.
    earlier: Vec<&'a Batch>,
    /// Its files that are in none of those.
    single_calls: Arc<CallFiles>,
    columns: Arc<Columns>,
}

impl Sources<'_> {
    fn single_calls(&self, rows: RowSet) -> Result<DataFrame, QueryError> {
        let (files, columns) = (self.single_calls.clone(), self.columns.clone());
        let table = CallsTable { files, columns, rows, detail: Detail::SingleCalls };
        Ok(table.read(&self.snapshot.context())?)
    }

    /// Writes one kind of rollups of the single calls and the earlier batches together.
    async fn write(&self, kind: &Kind, calls: &Summands) -> Result<RollupWriter, QueryError> {
        let snapshot = self.snapshot;
        let schema = kind.schema(&snapshot.files.basis, &self.columns);
        let mut writer = RollupWriter::new(schema.clone(), kind.sorted_by)?;
        let files = self.earlier.iter().filter_map(|it| it.file_of(kind)).filter(|it| it.rows > 0);
        let files = files.cloned().collect_vec();
        if files.is_empty() {
            calls.sum_up(kind, &schema, |batch| Ok(writer.write(&batch)?))?;
            return Ok(writer);
        }

        let context = snapshot.context();
        let table = Files::new(&context.runtime_env(), &snapshot.tables, schema.clone(), &files)?;
        let stored = context.read_table(Arc::new(table))?;
        let slices = slices(kind, stored.clone(), &files).await?;
        let mut new = Vec::new();
        calls.sum_up(kind, &schema, |batch| {
            new.push(batch);
            Ok(())
        })?;
        let all = if new.is_empty() { stored } else { stored.union(context.read_batches(new)?)? };
        for slice in slices {
            let rollups = Summands::of_rollups(snapshot, all.clone().filter(slice)?, kind).await?;
            rollups.sum_up(kind, &schema, |batch| Ok(writer.write(&batch)?))?;
        }
        Ok(writer)
    }
}

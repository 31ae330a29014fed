//! Rewriting rows in every stored file, including sealed ones, while other writers keep running.

use std::sync::Arc;

use foldhash::HashSet;
use uptake_schemas::{Call, Context, Span, Table};
use uptake_store::{DataFile, StoreError, TableSnapshot, Transaction};

use crate::pass::tables::{TableRow, replace};
use crate::{RefineError, Refiner};

/// An edit to stored rows. Each method returns whether it changed the row. The edit must be
/// idempotent, or a rewrite would never finish.
pub trait RowEditor {
    fn span(&mut self, span: &mut Span) -> bool;
    fn call(&mut self, call: &mut Call) -> bool;
    fn context(&mut self, context: &mut Context) -> bool;
}

fn edit_all<R: TableRow>(mut edit: impl FnMut(&mut R) -> bool) -> impl FnOnce(&mut Vec<R>) -> bool {
    move |rows| rows.iter_mut().fold(false, |so_far, row| edit(row) | so_far)
}

impl Refiner {
    /// Replaces each file in which `editor` changes a row, and returns the number replaced. The old
    /// files stay in storage until they are garbage-collected or purged. If this is interrupted,
    /// running it again finishes the work.
    pub async fn rewrite(
        &mut self,
        editor: &mut impl RowEditor,
        mut progress: impl FnMut(),
    ) -> Result<u64, RefineError> {
        // A concurrent pass may copy rows from a file that is not yet edited, so repeat until no
        // file of the latest commit needs a change.
        let (mut clean, mut replaced) = (HashSet::default(), 0);
        loop {
            let head = TableSnapshot::open(&self.project).await?;
            let mut is_done = true;
            // Rollups need no editing: they are removed with the calls that they summarise.
            let tables = [Table::Spans, Table::Contexts, Table::Calls];
            let all = tables.into_iter().flat_map(|table| head.files(table));
            for file in all.filter(|file| !clean.contains(&file.id)).cloned().collect::<Vec<_>>() {
                let mut transaction = Transaction::begin(&self.project).await?;
                let result = self.rewrite_file(&mut transaction, &file, editor).await;
                transaction.discard().await;
                match result {
                    Ok(false) => _ = clean.insert(file.id),
                    Ok(true) => (replaced, is_done) = (replaced + 1, false),
                    Err(error) if error.is_lost_race() => is_done = false,
                    Err(error) => return Err(error.into()),
                }
                progress();
            }
            if is_done {
                return Ok(replaced);
            }
        }
    }

    /// Whether the file had to be replaced.
    async fn rewrite_file(
        &self,
        transaction: &mut Transaction,
        file: &Arc<DataFile>,
        editor: &mut impl RowEditor,
    ) -> Result<bool, StoreError> {
        match file.table {
            Table::Spans => replace(transaction, file, edit_all(|row| editor.span(row))).await?,
            Table::Calls => replace(transaction, file, edit_all(|row| editor.call(row))).await?,
            Table::Contexts => {
                replace(transaction, file, edit_all(|row| editor.context(row))).await?
            }
            Table::Rollups => {}
        }
        let has_changes = transaction.has_changes();
        if has_changes {
            transaction.commit_over_others((self.clock)()).await?;
        }
        Ok(has_changes)
    }
}

//! Changing rows in every stored file, sealed ones too, while other writers go on.

use std::sync::Arc;

use foldhash::HashSet;
use uptake_schemas::{Call, Context, Span, Table};
use uptake_store::{DataFile, Draft, StoreError};

use crate::tables::{TableRow, replace};
use crate::{RefineError, Refiner};

/// A change to stored rows. Each method says whether it changed the row. It must leave its own result
/// as it is, or a rewrite would never end.
pub trait RowEditor {
    fn span(&mut self, span: &mut Span) -> bool;
    fn call(&mut self, call: &mut Call) -> bool;
    fn context(&mut self, context: &mut Context) -> bool;
}

fn edit_all<R: TableRow>(mut edit: impl FnMut(&mut R) -> bool) -> impl FnOnce(&mut Vec<R>) -> bool {
    move |rows| rows.iter_mut().fold(false, |so_far, row| edit(row) | so_far)
}

impl Refiner {
    /// Replaces each file that has a row to change, and returns how many those were. The old files stay
    /// on storage until they are swept or purged. If this is cut short, running it again finishes it.
    pub async fn rewrite(
        &mut self,
        editor: &mut impl RowEditor,
        mut progress: impl FnMut(),
    ) -> Result<u64, RefineError> {
        // A pass may copy from a file that is not clean yet, so it goes on until a whole head is.
        let (mut clean, mut replaced) = (HashSet::default(), 0);
        loop {
            let (head, mut is_done) = (Draft::open(&self.project).await?, true);
            // Tallies go with the calls that they sum up.
            let tables = [Table::Spans, Table::Contexts, Table::Calls];
            let all = tables.into_iter().flat_map(|table| head.files(table));
            for file in all.filter(|file| !clean.contains(&file.id)).cloned().collect::<Vec<_>>() {
                let mut draft = Draft::open(&self.project).await?;
                let result = self.rewrite_file(&mut draft, &file, editor).await;
                draft.discard().await;
                match result {
                    Ok(false) => _ = clean.insert(file.id),
                    Ok(true) => (replaced, is_done) = (replaced + 1, false),
                    Err(StoreError::Conflict | StoreError::Overtaken) => is_done = false,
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
        draft: &mut Draft,
        file: &Arc<DataFile>,
        editor: &mut impl RowEditor,
    ) -> Result<bool, StoreError> {
        match file.table {
            Table::Spans => replace(draft, file, edit_all(|row| editor.span(row))).await?,
            Table::Calls => replace(draft, file, edit_all(|row| editor.call(row))).await?,
            Table::Contexts => replace(draft, file, edit_all(|row| editor.context(row))).await?,
            Table::Tallies => {}
        }
        let has_changes = draft.has_changes();
        if has_changes {
            draft.commit_over_others((self.clock)()).await?;
        }
        Ok(has_changes)
    }
}

//! Adding and changing rows in a draft, with each file's summary kept true.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use uptake_schemas::{Call, CallSource, Context, Interval, Row, Span, Table};
use uptake_store::{DataFile, Draft, StoreError, Summary};

use crate::rank::Sources;

/// The most rows in a file, which is the most that changing one row copies.
pub(crate) const FILE_ROWS: usize = 250_000;

pub(crate) trait TableRow: Row {
    fn interval(&self) -> Interval;
    fn summary(rows: &[&Self]) -> Summary;
}

impl TableRow for Span {
    fn interval(&self) -> Interval {
        self.reach()
    }

    fn summary(_: &[&Self]) -> Summary {
        Summary::default()
    }
}

impl TableRow for Call {
    fn interval(&self) -> Interval {
        Interval::at(self.time)
    }

    fn summary(calls: &[&Self]) -> Summary {
        let mut summary = Summary {
            coverage: Sources::of(calls.iter().copied()).into_coverage(),
            has_listing: calls.iter().any(|call| call.listing.is_some()),
            ..Summary::default()
        };
        for call in calls.iter().filter(|call| call.session_fields != 0) {
            if let Some(server) = &call.server {
                *summary.session_fields.entry(server.clone()).or_default() |= call.session_fields;
            }
        }
        summary
    }
}

impl TableRow for Context {
    fn interval(&self) -> Interval {
        self.seen()
    }

    fn summary(contexts: &[&Self]) -> Summary {
        let mut summary = Summary::default();
        for context in contexts {
            *summary.session_fields.entry(context.server.clone()).or_default() |= context.fields();
        }
        summary
    }
}

pub(crate) fn files_in(draft: &Draft, table: Table, time: Interval) -> Vec<Arc<DataFile>> {
    draft.files(table).filter(|file| file.time.overlaps(time)).cloned().collect()
}

/// Writes the rows in order of time, in a new file for each UTC day.
pub(crate) async fn append<'a, R: TableRow + 'a>(
    draft: &mut Draft,
    rows: impl IntoIterator<Item = &'a R>,
) -> Result<(), StoreError> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_cached_key(|row| row.interval().first);
    let day = |row: &R| row.interval().first.utc_midnight();
    for rows in rows.chunk_by(|left, right| day(left) == day(right)) {
        for rows in rows.chunks(FILE_ROWS) {
            let time = rows.iter().map(|it| it.interval()).fold(rows[0].interval(), Interval::hull);
            draft.add(rows, time, R::summary(rows)).await?;
        }
    }
    Ok(())
}

/// Takes these columns from `rows` for the rows of their numbers, unless the file is frozen. What
/// the summary says of them must stay true.
pub(crate) async fn update<R: TableRow>(
    draft: &mut Draft,
    file: &Arc<DataFile>,
    columns: &[&str],
    rows: impl IntoIterator<Item = (usize, R)>,
) -> Result<(), StoreError> {
    let changes = BTreeMap::from_iter(rows);
    if changes.is_empty() || draft.past().is_frozen(file) {
        return Ok(());
    }
    draft.set_columns(file, columns, &changes).await
}

/// Removes the calls with these numbers, unless the file is frozen.
pub(crate) async fn remove_calls(
    draft: &mut Draft,
    file: &Arc<DataFile>,
    numbers: impl IntoIterator<Item = usize>,
) -> Result<(), StoreError> {
    let numbers = BTreeSet::from_iter(numbers);
    if numbers.is_empty() || draft.past().is_frozen(file) {
        return Ok(());
    }
    let all = draft.read::<CallSource>(file, None).await?;
    let left = || all.iter().enumerate().filter(|it| !numbers.contains(&it.0)).map(|it| it.1);
    let Some(time) = left().map(|call| Interval::at(call.time)).reduce(Interval::hull) else {
        return draft.remove(file).await;
    };
    // The rest of a summary only saves work, so it may go on claiming too much.
    let summary = Summary { coverage: Sources::of(left()).into_coverage(), ..file.summary.clone() };
    draft.drop_rows(file, &numbers, (time, summary)).await
}

/// Replaces a whole file, frozen or not, if `edit` says that it changed the rows.
pub(crate) async fn replace<R: TableRow>(
    draft: &mut Draft,
    file: &Arc<DataFile>,
    edit: impl FnOnce(&mut Vec<R>) -> bool,
) -> Result<(), StoreError> {
    let mut rows = draft.read(file, None).await?;
    if edit(&mut rows) {
        draft.remove(file).await?;
        append(draft, &rows).await?;
    }
    Ok(())
}

//! Adding and changing rows in a draft, with each file's summary kept true.

use std::sync::Arc;

use uptake_schemas::{Call, Context, Interval, Row, Span, Table};
use uptake_store::{DataFile, Draft, StoreError, Summary};

use crate::rank::Sources;

/// The most rows in a file, which is the most that changing one row rewrites.
pub(crate) const FILE_ROWS: usize = 250_000;

pub(crate) trait TableRow: Row {
    fn interval(&self) -> Interval;
    fn summary(rows: &[Self]) -> Summary;
}

impl TableRow for Span {
    fn interval(&self) -> Interval {
        self.reach()
    }

    fn summary(_: &[Self]) -> Summary {
        Summary::default()
    }
}

impl TableRow for Call {
    fn interval(&self) -> Interval {
        Interval::at(self.time)
    }

    fn summary(calls: &[Self]) -> Summary {
        let mut summary = Summary {
            coverage: Sources::of_calls(calls).into_coverage(),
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

    fn summary(contexts: &[Self]) -> Summary {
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
pub(crate) async fn append<R: TableRow>(
    draft: &mut Draft,
    mut rows: Vec<R>,
) -> Result<(), StoreError> {
    const DAY: i64 = 86_400_000_000_000;
    rows.sort_by_cached_key(|row| row.interval().first);
    let day = |row: &R| row.interval().first.0.div_euclid(DAY);
    for rows in rows.chunk_by(|left, right| day(left) == day(right)) {
        for rows in rows.chunks(FILE_ROWS) {
            let time = rows.iter().map(R::interval).fold(rows[0].interval(), Interval::hull);
            draft.add(rows, time, R::summary(rows)).await?;
        }
    }
    Ok(())
}

/// Replaces a file if `edit` says that it changed the rows, unless it is frozen.
pub(crate) async fn rewrite<R: TableRow>(
    draft: &mut Draft,
    file: &Arc<DataFile>,
    edit: impl FnOnce(&mut Vec<R>) -> bool,
) -> Result<(), StoreError> {
    if draft.past().is_frozen(file) { Ok(()) } else { replace(draft, file, edit).await }
}

pub(crate) async fn replace<R: TableRow>(
    draft: &mut Draft,
    file: &Arc<DataFile>,
    edit: impl FnOnce(&mut Vec<R>) -> bool,
) -> Result<(), StoreError> {
    let mut rows = draft.read(file, None).await?;
    if edit(&mut rows) {
        draft.remove(file).await?;
        append(draft, rows).await?;
    }
    Ok(())
}

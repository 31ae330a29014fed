//! Adding and changing rows in an overlay, while keeping each file's summary accurate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use uptake_schemas::{
    Attributes, Call, CallSource, CompactString, Context, Event, Interval, Payload, Row, Span,
    TOOL_CALL, Table,
};
use uptake_store::{Coverage, DataFile, FileId, Overlay, StoreError, Summary, TableSnapshot};

/// The maximum number of rows in a file. This bounds how much is copied to change one row.
pub(crate) const FILE_ROWS: usize = 250_000;

/// The attribute in which a tap says how many spans it could not deliver.
const DROPPED_SPANS: &str = "uptake.dropped_spans";

pub(crate) trait TableRow: Row {
    fn interval(&self) -> Interval;
    fn summary(rows: &[&Self]) -> Summary;
}

impl TableRow for Span {
    fn interval(&self) -> Interval {
        self.reach()
    }

    fn summary(spans: &[&Self]) -> Summary {
        let reports_drops = |span: &&Self| span.attributes.get(DROPPED_SPANS).is_some();
        let has_no_drops = !spans.iter().any(reports_drops);
        let mut summary = Summary { has_no_drops, ..Summary::default() };
        let mut note = |attributes: &Attributes| {
            let suspected = attributes.iter().filter(|(_, value)| Payload::is_suspected(value));
            suspected.for_each(|(name, _)| summary.add_suspected_payload(name));
        };
        // Parsing JSON is slow, and very few resources or events contain a suspected payload.
        let may_have_one = |json: &&str| json.contains("suspected");
        for span in spans {
            note(&span.attributes);
            let events = span.events.as_deref().filter(may_have_one);
            let events = events.and_then(|json| serde_json::from_str::<Vec<Event>>(json).ok());
            events.iter().flatten().for_each(|event| note(&event.attributes));
        }
        for resource in spans.iter().map(|span| &*span.resource).dedup().filter(may_have_one) {
            note(&serde_json::from_str(resource).unwrap_or_default());
        }
        summary
    }
}

impl TableRow for Call {
    fn interval(&self) -> Interval {
        Interval::at(self.time)
    }

    fn summary(calls: &[&Self]) -> Summary {
        let mut summary = Summary {
            coverage: coverage(calls.iter().map(|it| (&it.server, &*it.method, &it.sources))),
            last_end: calls.iter().map(|call| call.reach().last).max(),
            has_twins: calls.iter().any(|call| call.twin.is_some()),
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

/// Lists the sources that reported these rows. Each row is given as (server, method, sources).
pub(crate) fn coverage<'a>(
    rows: impl Iterator<Item = (&'a Option<Arc<str>>, &'a str, &'a Option<CompactString>)>,
) -> BTreeSet<Coverage> {
    // A caller can invent any number of methods, so all but `tools/call` share one entry.
    let distinct = rows.filter_map(|(server, method, sources)| {
        Some((server.as_ref()?, method == TOOL_CALL, sources.as_ref()?))
    });
    let entry = |(server, is_call, sources): (&Arc<str>, bool, &CompactString)| Coverage {
        server: server.clone(),
        method: if is_call { TOOL_CALL } else { "" }.into(),
        sources: sources.as_str().into(),
    };
    distinct.dedup().unique().map(entry).collect()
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

pub(crate) fn files_in(tables: &TableSnapshot, table: Table, time: Interval) -> Vec<Arc<DataFile>> {
    tables.files(table).filter(|file| file.time.overlaps(time)).cloned().collect()
}

/// Writes the rows in order of time, in a new file for each UTC day.
pub(crate) async fn append<'a, R: TableRow + 'a>(
    tables: &mut Overlay,
    rows: impl IntoIterator<Item = &'a R>,
) -> Result<(), StoreError> {
    let mut timed = Vec::from_iter(rows.into_iter().map(|row| (row.interval(), row)));
    timed.sort_by_key(|(time, _)| time.first);
    let day = |(time, _): &(Interval, &R)| time.first.utc_midnight();
    for of_day in timed.chunk_by(|one, next| day(one) == day(next)) {
        for of_file in of_day.chunks(FILE_ROWS) {
            let time = of_file.iter().map(|&(time, _)| time).fold(of_file[0].0, Interval::hull);
            let rows = Vec::from_iter(of_file.iter().map(|&(_, row)| row));
            tables.add(&rows, time, R::summary(&rows)).await?;
        }
    }
    Ok(())
}

/// Overwrites `columns` in the numbered rows with the values in `rows`. Does nothing if the file is
/// frozen. The change must keep the file's summary accurate.
pub(crate) async fn update<R: TableRow>(
    tables: &mut Overlay,
    file: &Arc<DataFile>,
    columns: &[&str],
    rows: impl IntoIterator<Item = (usize, R)>,
) -> Result<(), StoreError> {
    let changes = BTreeMap::from_iter(rows);
    if changes.is_empty() || tables.retention_state().is_frozen(file) {
        return Ok(());
    }
    tables.set_columns(file, columns, &changes).await.map(drop)
}

/// Pending edits to stored calls. They are applied together, because editing a file renumbers its
/// rows.
#[derive(Default)]
pub(crate) struct CallEdits(BTreeMap<FileId, FileEdits>);

struct FileEdits {
    file: Arc<DataFile>,
    removed: BTreeSet<usize>,
    /// By row number, calls whose `twin` and `set_aside` are new.
    paired_anew: BTreeMap<usize, Call>,
}

impl CallEdits {
    fn of(&mut self, file: &Arc<DataFile>) -> &mut FileEdits {
        self.0.entry(file.id).or_insert_with(|| FileEdits {
            file: file.clone(),
            removed: BTreeSet::new(),
            paired_anew: BTreeMap::new(),
        })
    }

    pub fn remove(&mut self, file: &Arc<DataFile>, number: usize) {
        self.of(file).removed.insert(number);
    }

    pub fn is_removed(&self, file: &DataFile, number: usize) -> bool {
        self.0.get(&file.id).is_some_and(|edits| edits.removed.contains(&number))
    }

    /// Gives a stored row the `twin` and `set_aside` of `call`.
    pub fn set_twin(&mut self, file: &Arc<DataFile>, number: usize, call: Call) {
        self.of(file).paired_anew.insert(number, call);
    }

    /// Applies the edits. Frozen files are skipped.
    pub async fn apply(self, tables: &mut Overlay) -> Result<(), StoreError> {
        for FileEdits { mut file, removed, paired_anew } in self.0.into_values() {
            if tables.retention_state().is_frozen(&file) {
                continue;
            }
            if !paired_anew.is_empty() {
                file = tables.set_columns(&file, &["set_aside", "twin"], &paired_anew).await?;
            }
            if !removed.is_empty() {
                remove_calls(tables, &file, removed).await?;
            }
        }
        Ok(())
    }
}

async fn remove_calls(
    tables: &mut Overlay,
    file: &Arc<DataFile>,
    numbers: BTreeSet<usize>,
) -> Result<(), StoreError> {
    let all = tables.read::<CallSource>(file, None).await?;
    let left = || all.iter().enumerate().filter(|it| !numbers.contains(&it.0)).map(|it| it.1);
    let Some(time) = left().map(|call| Interval::at(call.time)).reduce(Interval::hull) else {
        return tables.remove(file).await;
    };
    // Only coverage must be exact. The other fields just let readers skip files, so they may
    // overstate what the file holds.
    let coverage = coverage(left().map(|it| (&it.server, &*it.method, &it.sources)));
    let summary = Summary { coverage, ..file.summary.clone() };
    tables.drop_rows(file, &numbers, (time, summary)).await
}

/// Replaces a whole file, frozen or not, if `edit` says that it changed the rows.
pub(crate) async fn replace<R: TableRow>(
    tables: &mut Overlay,
    file: &Arc<DataFile>,
    edit: impl FnOnce(&mut Vec<R>) -> bool,
) -> Result<(), StoreError> {
    let mut rows = tables.read(file, None).await?;
    if edit(&mut rows) {
        tables.remove(file).await?;
        append(tables, &rows).await?;
    }
    Ok(())
}

//! Opening the tables for queries. A reader refines waiting spans in memory, and never writes.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::yield_now;
use uptake_schemas::Interval;
use uptake_store::{InboxFile, Overlay, Project, SharedRead, StoreError, TableSnapshot};

use crate::job::is_outdated;
use crate::pass::index::Indexes;
use crate::{PASS_SPANS, RULES_VERSION, RefineError, pass, spans_to_rebuild};

/// The most unrefined spans that a reader refines for itself.
const BACKLOG_SPANS: usize = 1_000_000;
/// The backlog size from which readers share their work. A smaller backlog is quicker to refine
/// than to wait for.
const SHARED_FROM_SPANS: usize = 10_000;
/// How long a refined backlog is kept for the next reader, who may be waiting for a turn.
const KEEP_SHARED: Duration = Duration::from_secs(10);

/// The tables as of the last commit.
pub async fn read_committed(project: &Project) -> Result<TableSnapshot, RefineError> {
    let tables = TableSnapshot::open(project).await?;
    require_current_rules(&tables)?;
    Ok(tables)
}

/// Fails if the tables were made by earlier counting rules, and must be rebuilt first.
pub fn require_current_rules(tables: &TableSnapshot) -> Result<(), RefineError> {
    if is_outdated(tables)? { Err(RefineError::Outdated) } else { Ok(()) }
}

/// Opens the last commit's tables under the current rules. After an upgrade, a small store is
/// recomputed in memory. Commands therefore work before the store is rebuilt, and an older release
/// can still read it.
async fn read_upgraded(project: &Project, indexes: &mut Indexes) -> Result<Overlay, RefineError> {
    let mut tables = Overlay::from(TableSnapshot::open(project).await?);
    if !is_outdated(&tables)? {
        return Ok(tables);
    }
    let files = spans_to_rebuild(tables.base(), Interval::ALL);
    // A repair sets the version to 0.
    let is_upgrade =
        (1..RULES_VERSION).contains(&tables.rules.version) && tables.damaged.is_empty();
    if !is_upgrade || files.iter().map(|file| file.rows).sum::<usize>() > BACKLOG_SPANS {
        return Err(RefineError::Outdated);
    }
    tables.forget_all_but_frozen_files();
    let mut spans = Vec::new();
    for file in files {
        for part in Vec::from_iter(0..file.rows).chunks(PASS_SPANS) {
            spans.extend(tables.read(&file, Some(part)).await?);
            if spans.len() >= PASS_SPANS {
                pass::refine(&mut tables, indexes, std::mem::take(&mut spans)).await?;
                yield_now().await;
            }
        }
    }
    pass::refine(&mut tables, indexes, spans).await?;
    Ok(tables)
}

/// Opens the tables, including every span acknowledged before this call. Readers of a large backlog
/// take turns, and each reuses the previous result if that includes all the spans it must see.
pub async fn read_acknowledged(project: &Project) -> Result<Arc<TableSnapshot>, RefineError> {
    let mut waiting = project.inbox().list().await?;
    let before = TableSnapshot::open_recent(project).await?;
    waiting.retain(|file| !before.consumed.contains(&file.name) && !before.is_quarantined(file));
    let spans = backlog_of(&waiting)?;
    if spans < SHARED_FROM_SPANS && !is_outdated(&before)? {
        return Ok(Arc::new(refine_in_memory(project, &waiting).await?));
    }

    let mut shared = project.shared_read.lock().await;
    if let Some(tables) = shared.tables.upgrade()
        && tables.version() >= before.version()
        && waiting.iter().all(|file| shared.inbox_files.contains(&file.name))
    {
        return Ok(tables);
    }
    // Include the files that arrived during the wait, so that later readers can reuse the result.
    let mut listed = project.inbox().list().await?;
    listed.retain(|file| !before.consumed.contains(&file.name) && !before.is_quarantined(file));
    backlog_of(&listed)?;
    let tables = Arc::new(refine_in_memory(project, &listed).await?);
    let inbox_files = listed.into_iter().map(|file| file.name).collect();
    *shared = SharedRead { tables: Arc::downgrade(&tables), inbox_files };
    let kept = tables.clone();
    tokio::spawn(async move {
        tokio::time::sleep(KEEP_SHARED).await;
        drop(kept);
    });
    Ok(tables)
}

/// Counts the spans in these files. Fails if there are too many for a reader to refine.
fn backlog_of(files: &[InboxFile]) -> Result<usize, RefineError> {
    match files.iter().map(|file| file.spans).sum() {
        spans if spans > BACKLOG_SPANS => Err(RefineError::Backlog { spans, limit: BACKLOG_SPANS }),
        spans => Ok(spans),
    }
}

async fn refine_in_memory(
    project: &Project,
    files: &[InboxFile],
) -> Result<TableSnapshot, RefineError> {
    // Fetch the files before reading the head: any file deleted by then is committed in that head.
    let files = Vec::from_iter(files);
    let contents = files.iter().zip(project.inbox().fetch_all(&files).await);
    let mut fetched =
        Vec::from_iter(contents.filter_map(|(file, content)| Some((file, content.transpose()?))));
    let mut indexes = Indexes::default();
    let mut tables = read_upgraded(project, &mut indexes).await?;
    fetched.retain(|(file, _)| !tables.consumed.contains(&file.name));

    let mut spans = Vec::new();
    for (_, content) in fetched {
        match content.and_then(|file| file.decode_into(&mut spans)) {
            Ok(()) => {}
            // Only queries that cover the damaged file's time range will fail.
            Err(StoreError::Damaged { path, reason }) => _ = tables.quarantine(&path, &reason),
            Err(error) => return Err(error.into()),
        }
        if spans.len() >= PASS_SPANS {
            pass::refine_unsealed(&mut tables, &mut indexes, std::mem::take(&mut spans)).await?;
            // An in-memory pass never awaits I/O, so yield to let other projects' queries run.
            yield_now().await;
        }
    }
    pass::refine_unsealed(&mut tables, &mut indexes, spans).await?;
    Ok(tables.into_snapshot())
}

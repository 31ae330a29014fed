//! What readers see. They never write: the draft that they get is never committed.

use uptake_schemas::Interval;
use uptake_store::{Draft, Fetched, Project, StoreError};

use crate::index::Indexes;
use crate::job::is_outdated;
use crate::{PASS_SPANS, RULES_VERSION, RefineError, pass, spans_to_rebuild};

/// The most unrefined spans that a reader refines for itself.
const BACKLOG_SPANS: usize = 1_000_000;

/// The tables as of the last commit.
pub async fn read_committed(project: &Project) -> Result<Draft, RefineError> {
    let draft = Draft::open(project).await?;
    if is_outdated(&draft)? { Err(RefineError::Outdated) } else { Ok(draft) }
}

/// The last commit's tables by today's rules. After an upgrade, a small store is counted anew in memory,
/// so that commands keep working before anything has rebuilt it, and an older release still can too.
async fn read_upgraded(project: &Project, indexes: &mut Indexes) -> Result<Draft, RefineError> {
    let mut draft = Draft::open(project).await?;
    if !is_outdated(&draft)? {
        return Ok(draft);
    }
    let files = spans_to_rebuild(draft.base(), Interval::ALL);
    // A repair sets the version to 0.
    let is_upgrade = (1..RULES_VERSION).contains(&draft.rules.version) && draft.damaged.is_empty();
    if !is_upgrade || files.iter().map(|file| file.rows).sum::<usize>() > BACKLOG_SPANS {
        return Err(RefineError::Outdated);
    }
    draft.forget_all_but_frozen_files();
    let mut spans = Vec::new();
    for file in files {
        for part in Vec::from_iter(0..file.rows).chunks(PASS_SPANS) {
            spans.extend(draft.read(&file, Some(part)).await?);
            if spans.len() >= PASS_SPANS {
                pass::refine(&mut draft, indexes, std::mem::take(&mut spans)).await?;
            }
        }
    }
    pass::refine(&mut draft, indexes, spans).await?;
    Ok(draft)
}

/// The tables with every span that was acknowledged before this call.
pub async fn read_acknowledged(project: &Project) -> Result<Draft, RefineError> {
    let listed = project.inbox().list().await?;
    let before = Draft::open(project).await?;
    let waiting = || {
        listed
            .iter()
            .filter(|file| !before.consumed.contains(&file.name) && !before.is_set_aside(file))
    };
    let spans = waiting().map(|file| file.spans).sum();
    if spans > BACKLOG_SPANS {
        return Err(RefineError::Backlog { spans, limit: BACKLOG_SPANS });
    }
    // Fetch first and read the head after: a file that has gone by then is in that head.
    let files = Vec::from_iter(waiting());
    let contents = files.iter().zip(project.inbox().fetch_all(&files).await);
    let mut fetched =
        Vec::from_iter(contents.filter_map(|(file, content)| Some((file, content.transpose()?))));
    let mut indexes = Indexes::default();
    let mut draft = read_upgraded(project, &mut indexes).await?;
    fetched.retain(|(file, _)| !draft.consumed.contains(&file.name));

    let mut spans = Vec::new();
    for (_, content) in fetched {
        match content.and_then(Fetched::spans) {
            Ok(more) => spans.extend(more),
            // Only the figures of its time are refused.
            Err(StoreError::Damaged { path, reason }) => _ = draft.set_aside(&path, &reason),
            Err(error) => return Err(error.into()),
        }
        if spans.len() >= PASS_SPANS {
            pass::admit(&mut draft, &mut indexes, std::mem::take(&mut spans)).await?;
        }
    }
    pass::admit(&mut draft, &mut indexes, spans).await?;
    Ok(draft)
}

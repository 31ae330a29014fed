//! What readers see. They never write: the draft that they get is never committed.

use uptake_store::{Draft, Fetched, Project, StoreError};

use crate::index::Indexes;
use crate::job::is_outdated;
use crate::{PASS_SPANS, RefineError, pass};

/// The most unrefined spans that a reader refines for itself.
const BACKLOG_SPANS: usize = 1_000_000;

/// The tables as of the last commit.
pub async fn read_committed(project: &Project) -> Result<Draft, RefineError> {
    let draft = Draft::open(project).await?;
    if is_outdated(&draft)? { Err(RefineError::Outdated) } else { Ok(draft) }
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
    let mut draft = read_committed(project).await?;
    fetched.retain(|(file, _)| !draft.consumed.contains(&file.name));

    let (mut indexes, mut spans) = (Indexes::default(), Vec::new());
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

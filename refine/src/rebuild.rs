//! Recomputing every derived table from the stored spans.

use std::time::{Duration, Instant};

use foldhash::HashSet;
use itertools::Itertools;
use uptake_schemas::{ExtraNames, Span, Table};
use uptake_store::{Draft, StoreError};

use crate::compact::{Pace, compact};
use crate::job::is_outdated;
use crate::repair::holds_up_rebuild;
use crate::{PASS_SPANS, RULES_VERSION, RefineError, Refiner, pass};

/// A commit on an older head would likely be overtaken, and all the work lost with it.
const FRESH_HEAD: Duration = Duration::from_secs(10);

impl Refiner {
    /// Feeds all stored spans through the ordinary pass into empty tables, and publishes those in
    /// one commit. Until then readers see the old ones, and another refine job may keep running:
    /// what it commits meanwhile is fed too. Sealed calls stay as they are.
    pub async fn rebuild(
        &mut self,
        names: ExtraNames,
        mut progress: impl FnMut(usize),
    ) -> Result<(), RefineError> {
        loop {
            let mut draft = Draft::open(&self.project).await?;
            is_outdated(&draft)?;
            (draft.rules.version, draft.rules.names) = (RULES_VERSION, names.clone());
            let result = self.rebuild_once(&mut draft, &mut progress).await;
            draft.discard().await;
            match result {
                Err(StoreError::Overtaken) => continue,
                result => return Ok(result?),
            }
        }
    }

    async fn rebuild_once(
        &mut self,
        draft: &mut Draft,
        progress: &mut impl FnMut(usize),
    ) -> Result<(), StoreError> {
        let mut fed = HashSet::default();
        loop {
            let started = Instant::now();
            let head = draft.supersede_head().await?;
            if let Some(damage) = head.damaged.iter().find(|it| holds_up_rebuild(it)) {
                return Err(damage.error());
            }
            let unfed =
                head.files.iter().filter(|it| it.table == Table::Spans && !fed.contains(&it.id));
            let unfed = unfed.sorted_by_key(|file| file.time).collect_vec();
            let mut spans: Vec<Span> = Vec::new();
            let mut is_last = true;
            for file in unfed {
                if !spans.is_empty() && spans.len() + file.rows > PASS_SPANS {
                    is_last = false;
                    break;
                }
                for part in Vec::from_iter(0..file.rows).chunks(PASS_SPANS) {
                    if spans.len() >= PASS_SPANS {
                        progress(spans.len());
                        pass::refine(draft, &mut self.indexes, std::mem::take(&mut spans)).await?;
                    }
                    spans.extend(draft.read(file, Some(part)).await?);
                }
                fed.insert(file.id);
            }
            let count = spans.len();
            pass::refine(draft, &mut self.indexes, spans).await?;
            compact(draft, if is_last { Pace::Quiet } else { Pace::Busy }).await?;
            draft.flush().await?;
            self.indexes.keep_only(draft.all_files());
            progress(count);
            if is_last && started.elapsed() < FRESH_HEAD {
                let past = draft.past().clone();
                draft.write_off(|it| it.file.table != Table::Spans && !past.is_frozen(&it.file));
                match draft.commit((self.clock)()).await {
                    Err(StoreError::Conflict) => continue,
                    result => return result,
                }
            }
        }
    }
}

//! Recomputing the derived tables from the stored spans, for all time or for some UTC days.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{NaiveDate, NaiveTime};
use foldhash::HashSet;
use itertools::Itertools;
use uptake_schemas::{ExtraNames, Interval, Span, Table, Timestamp};
use uptake_store::{Catalog, DataFile, StoreError, TableSnapshot, Transaction};

use crate::job::is_outdated;
use crate::maintenance::compact::{Pace, compact};
use crate::maintenance::repair::holds_up_rebuild;
use crate::rules::horizon::needed_for;
use crate::{PASS_SPANS, RULES_VERSION, RefineError, Refiner, pass};

/// The maximum age of the head that a rebuild commits on. With an older head, another writer would
/// probably commit first, and all the work would be lost.
const FRESH_HEAD: Duration = Duration::from_secs(10);

/// The files that a rebuild of the UTC days in this time reads.
pub fn spans_to_rebuild(head: &Catalog, time: Interval) -> Vec<Arc<DataFile>> {
    let needed = needed_in(head, time.utc_days());
    let spans = head.files.iter().filter(|it| it.table == Table::Spans && it.time.overlaps(needed));
    spans.cloned().sorted_by_key(|file| file.time).collect()
}

/// The time range of the spans needed to rebuild `days`. It allows for spans that start in those
/// days and end long after them.
fn needed_in(head: &Catalog, days: Interval) -> Interval {
    let times = head.files.iter().map(|file| file.time).filter(|time| days.contains(time.first));
    needed_for(times.fold(days, Interval::hull))
}

fn midnight_of(day: NaiveDate) -> Timestamp {
    day.and_time(NaiveTime::MIN).and_utc().into()
}

/// The days whose tables will still be outdated after `days` are rebuilt.
fn outdated_after(head: &Catalog, names: &ExtraNames, days: Interval) -> BTreeSet<NaiveDate> {
    let mut outdated = head.rules.outdated.clone();
    if (head.rules.version, &head.rules.names) != (RULES_VERSION, names) {
        let files = head.files.iter().chain(head.damaged.iter().map(|it| &it.file));
        let open = files.filter(|file| !head.rules.retention_state.is_sealed(file.time.first));
        outdated.extend(open.map(|file| file.time.first.utc_day()));
    }
    outdated.retain(|&day| !days.contains(midnight_of(day)));
    outdated
}

impl Refiner {
    /// Rebuilds the UTC days that `time` touches, by running the ordinary pass over stored spans
    /// into empty tables. The result is published in one commit, and readers see the old tables
    /// until then. Other refine jobs and rebuilds may keep running, and the spans that they commit
    /// meanwhile are included. Sealed calls do not change.
    ///
    /// `map` edits the project's attribute names, and is called again if another writer changes
    /// them meanwhile. If the rules have changed, reads fail until all other days are rebuilt too.
    pub async fn rebuild(
        &mut self,
        time: Interval,
        map: impl Fn(&mut ExtraNames),
        progress: impl FnMut(usize),
    ) -> Result<(), RefineError> {
        self.rebuild_while(time.utc_days(), map, progress, |_| true).await
    }

    /// Rebuilds the outdated days. Stops early if another writer rebuilds them first.
    pub(crate) async fn rebuild_outdated(
        &mut self,
        head: &TableSnapshot,
    ) -> Result<(), RefineError> {
        let is_behind = |head: &Catalog| head.rules.version < RULES_VERSION;
        let days = head.rules.outdated.iter().map(|&day| Interval::at(midnight_of(day)).utc_days());
        let days = days.reduce(Interval::hull).filter(|_| !is_behind(head.base()));
        let is_needed = |head: &Catalog| is_behind(head) || !head.rules.outdated.is_empty();
        self.rebuild_while(days.unwrap_or(Interval::ALL), |_| {}, |_| {}, is_needed).await
    }

    async fn rebuild_while(
        &mut self,
        days: Interval,
        map: impl Fn(&mut ExtraNames),
        mut progress: impl FnMut(usize),
        is_needed: impl Fn(&Catalog) -> bool,
    ) -> Result<(), RefineError> {
        let project = self.project.clone();
        let work = async |transaction: &mut Transaction| {
            is_outdated(transaction)?;
            transaction.rules.version = RULES_VERSION;
            map(&mut transaction.rules.names);
            self.rebuild_once(transaction, days, &mut progress, &is_needed).await
        };
        Ok(Transaction::with_retries(&project, work).await?)
    }

    async fn rebuild_once(
        &mut self,
        transaction: &mut Transaction,
        days: Interval,
        progress: &mut impl FnMut(usize),
        is_needed: &impl Fn(&Catalog) -> bool,
    ) -> Result<(), StoreError> {
        let (mut fed, first_names) = (HashSet::default(), transaction.base().rules.names.clone());
        loop {
            let started = Instant::now();
            let head = transaction.supersede_head().await?;
            if !is_needed(&head) {
                return Ok(());
            }
            // Another writer changed the mapping or the rules. Start over, so as not to undo that.
            if ![&first_names, &transaction.rules.names].contains(&&head.rules.names)
                || head.rules.version > RULES_VERSION
            {
                return Err(StoreError::CommitUnknown);
            }
            let needed = needed_in(&head, days);
            if let Some(damage) =
                head.damaged.iter().find(|it| holds_up_rebuild(it) && it.file.time.overlaps(needed))
            {
                return Err(damage.error());
            }
            let mut spans: Vec<Span> = Vec::new();
            let mut is_last = true;
            for file in spans_to_rebuild(&head, days) {
                if fed.contains(&file.id) {
                    continue;
                }
                if !spans.is_empty() && spans.len() + file.rows > PASS_SPANS {
                    is_last = false;
                    break;
                }
                for part in Vec::from_iter(0..file.rows).chunks(PASS_SPANS) {
                    if spans.len() >= PASS_SPANS {
                        progress(spans.len());
                        pass::refine(transaction, &mut self.indexes, std::mem::take(&mut spans))
                            .await?;
                    }
                    spans.extend(transaction.read(&file, Some(part)).await?);
                }
                fed.insert(file.id);
            }
            let count = spans.len();
            pass::refine(transaction, &mut self.indexes, spans).await?;
            compact(transaction, if is_last { Pace::Quiet } else { Pace::Busy }, (self.clock)())
                .await?;
            transaction.flush().await?;
            self.indexes.keep_only(transaction.all_files());
            progress(count);
            if is_last && started.elapsed() < FRESH_HEAD {
                let past = transaction.retention_state().clone();
                transaction.abandon(|it| {
                    it.file.table != Table::Spans
                        && !past.is_frozen(&it.file)
                        && days.contains(it.file.time.first)
                });
                transaction.rules.outdated = outdated_after(&head, &transaction.rules.names, days);
                match transaction.commit_days(days, (self.clock)()).await {
                    Err(StoreError::Conflict) => continue,
                    result => return result,
                }
            }
        }
    }
}

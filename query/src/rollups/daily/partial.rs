//! Partial extracts: extracts of sessions that were made from only some of their day's files. The current
//! day has them, and so does a day that has just gained late calls.
//!
//! The files that an extract was made from are its *own*, and the day's others are *added*. The extract is
//! right for every session that has no call in the added files.

use std::sync::Arc;

use datafusion::prelude::*;
use foldhash::{HashSet, HashSetExt};
use uptake_schemas::Interval;
use uptake_store::DataFile;

use crate::expr::is_within;
use crate::id_sets::for_each_id;
use crate::{Filter, QueryError, Selection, Snapshot};

#[derive(Clone)]
pub(in crate::rollups) struct PartialExtract {
    pub day: Interval,
    pub table: Arc<DataFile>,
    /// The day's files of calls that it was not made from.
    pub added: Vec<Arc<DataFile>>,
}

/// Shows `visit` each session that has a call on this day, at least once.
async fn for_each_session(
    snapshot: &Snapshot,
    day: Interval,
    visit: impl FnMut(u64),
) -> Result<(), QueryError> {
    let all = snapshot.select(Filter { include_client_side: true, ..Filter::default() })?;
    let rollups = all.call_rollups_between(Some(day.first), Some(day.end()), &[])?;
    for_each_id(rollups, "session_ids", visit).await
}

impl PartialExtract {
    fn is_added(&self, file: &DataFile) -> bool {
        self.added.iter().any(|it| it.id == file.id)
    }

    /// The snapshot without the added files. There the extract is whole.
    fn without_added_files(&self, snapshot: &Snapshot) -> Snapshot {
        snapshot.with_calls(|file| !self.is_added(file))
    }

    /// The part of the day that the extract's own files reach into.
    pub fn time_of_own_files(&self, snapshot: &Snapshot) -> Interval {
        let own = |file: &&Arc<DataFile>| file.time.overlaps(self.day) && !self.is_added(file);
        let last = snapshot.files.calls.iter().filter(own).map(|file| file.time.last).max();
        Interval { last: last.map_or(self.day.last, |it| it.min(self.day.last)), ..self.day }
    }

    /// Those of the sessions that have a call in the extract's own files.
    pub async fn sessions_in_own_files(
        &self,
        snapshot: &Snapshot,
        sessions: &HashSet<u64>,
    ) -> Result<HashSet<u64>, QueryError> {
        let mut found = HashSet::new();
        if !sessions.is_empty() {
            let note = |session| found.extend(sessions.get(&session));
            for_each_session(&self.without_added_files(snapshot), self.day, note).await?;
        }
        Ok(found)
    }

    /// The sessions that went on after the extract was made: those with calls both in its own files and
    /// in the added ones.
    pub async fn continued_sessions(
        &self,
        snapshot: &Snapshot,
    ) -> Result<HashSet<u64>, QueryError> {
        /// Roughly what a session takes in a set, which may be half empty.
        const BYTES_OF_A_SESSION: usize = 20;
        let (added, mut sessions) = (snapshot.with_calls(|it| self.is_added(it)), HashSet::new());
        for_each_session(&added, self.day, |session| _ = sessions.insert(session)).await?;
        let memory = snapshot.reservation("the latest sessions of a day");
        memory.try_resize(BYTES_OF_A_SESSION * sessions.len())?;
        self.sessions_in_own_files(snapshot, &sessions).await
    }

    /// The selection's calls of the day in the added files. It may leave out those outside `times`.
    pub fn added_calls(
        &self,
        selection: &Selection,
        times: Vec<Interval>,
    ) -> Result<DataFrame, QueryError> {
        let snapshot = &selection.snapshot.with_calls(|file| self.is_added(file));
        let added = Selection { snapshot, filter: selection.filter.clone() };
        Ok(added.calls_around(times)?.filter(is_within(self.day))?)
    }

    /// The selection's calls of these sessions in the extract's own files, as
    /// [`Selection::calls_of_sessions`] gives them.
    pub async fn calls_in_own_files(
        &self,
        selection: &Selection<'_>,
        sessions: &HashSet<u64>,
    ) -> Result<DataFrame, QueryError> {
        let snapshot = &self.without_added_files(selection.snapshot);
        let earlier = Selection { snapshot, filter: selection.filter.clone() };
        let sessions = Vec::from_iter(sessions.iter().map(|&session| (session, self.day)));
        Ok(earlier.calls_of_sessions(&sessions).await?.filter(is_within(self.day))?)
    }
}

//! Deleting data past its retention period. Both expiry and files follow whole UTC days, so no file
//! needs rewriting.

use std::sync::Arc;

use uptake_schemas::{
    CallCounters, CallKind, CallOutcome, DAY, Table, Timestamp, ToolCounts, Vantage,
};
use uptake_store::{DataFile, RetentionState, StoreError, TableSnapshot};

use crate::rules::horizon::inheritable;
use crate::{RefineError, Refiner};

/// Whether the file can be deleted. Spans and contexts are kept for a while after their day is
/// sealed, because the calls of the following days still depend on them.
fn has_expired(file: &DataFile, past: &RetentionState) -> bool {
    match file.table {
        Table::Spans => past.is_sealed(file.time.first + DAY),
        Table::Contexts => past.is_sealed(inheritable(file.time).last),
        Table::Calls | Table::Rollups => past.expired.is_some_and(|end| file.time.first < end),
    }
}

/// Adds a file's calls to the counters. A damaged file adds none, so that it can still expire.
async fn count_calls(
    tables: &TableSnapshot,
    file: &DataFile,
    counters: &mut CallCounters,
) -> Result<(), StoreError> {
    const MAX_TOOLS: usize = 1000;
    let calls = match tables.read::<CallOutcome>(file, None).await {
        Err(StoreError::Damaged { .. }) => return Ok(()),
        calls => calls?,
    };
    let is_counted = |it: &CallOutcome| {
        it.kind == CallKind::Call && !it.set_aside && it.vantage == Vantage::Server
    };
    for CallOutcome { server, tool, status, duration_ms, weight, .. } in
        calls.into_iter().filter(is_counted)
    {
        let [server, tool] =
            [&server, &tool].map(|it| it.as_deref().unwrap_or(CallCounters::OTHER));
        let (band, total_ms) =
            (duration_ms.map(ToolCounts::band_of), weight * duration_ms.unwrap_or(0.0));
        counters.add_up_to(
            MAX_TOOLS,
            server,
            tool,
            &ToolCounts::of(status, band, weight, total_ms),
        );
    }
    Ok(())
}

impl Refiner {
    /// Applies the project's retention. The seal is committed with the removal, so that no rebuild
    /// can see one without the other.
    pub async fn expire(&mut self) -> Result<(), RefineError> {
        let (metadata, now) = (self.project.metadata().await?, (self.clock)());
        let [sealed, expired] = metadata
            .retention
            .days()
            .map(|days| days.map(|days| now.utc_midnight() - DAY * days.into()));
        if sealed.is_none() {
            return Ok(());
        }
        // Refine all acknowledged spans before their day is sealed.
        if sealed > self.project.recent_catalog().await?.rules.retention_state.sealed {
            self.drain(|_| {}).await?;
        }
        self.amend(async |transaction| {
            let mut past = transaction.retention_state().clone();
            let had_lost_calls = past.calls_lost_before().is_some();
            past.sealed = past.sealed.max(sealed);
            past.expired = past.expired.max(expired);
            let files = transaction
                .base()
                .files
                .iter()
                .chain(transaction.damaged.iter().map(|it| &it.file));
            let mut due = files.filter(|file| has_expired(file, &past));
            past.nothing_expired = !had_lost_calls && !due.any(|file| file.table == Table::Calls);
            let base = transaction.base().clone();
            let expired = Vec::from_iter(base.files.iter().filter(|it| has_expired(it, &past)));
            for file in expired {
                if file.table == Table::Calls {
                    count_calls(transaction, file, Arc::make_mut(&mut past.expired_calls)).await?;
                }
                transaction.remove(file).await?;
            }
            transaction.rules.retention_state = past.clone();
            transaction.abandon(|it| past.expired.is_some_and(|end| it.file.time.last < end));
            Ok(())
        })
        .await?;
        for (name, _) in
            metadata.correlations.iter().filter(|it| Some(Timestamp::from(it.1.saved)) < expired)
        {
            self.project.delete_run(name, "retention").await?;
        }
        Ok(())
    }
}

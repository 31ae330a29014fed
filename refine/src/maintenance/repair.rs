//! Repairing damaged files: quarantining, restoring, rebuilding or abandoning them.

use uptake_schemas::Table;
use uptake_store::{QuarantinedFile, StoreError, TableSnapshot, VerifyReport};

use crate::{RefineError, Refiner};

impl Refiner {
    /// Quarantines the files that `verify` found damaged, restores those that are intact again, and
    /// rebuilds derived tables. With `accepts_loss`, also abandons the remaining quarantined files
    /// and returns them.
    pub async fn repair(
        &mut self,
        report: &VerifyReport,
        accepts_loss: bool,
    ) -> Result<Vec<QuarantinedFile>, RefineError> {
        for fault in &report.faults {
            if let StoreError::Damaged { path, reason } = fault {
                self.project.quarantine(path, reason, (self.clock)()).await?;
            }
        }
        let head = TableSnapshot::open(&self.project).await?;
        let is_derived = |it: &QuarantinedFile| {
            it.file.table != Table::Spans && !head.retention_state().is_frozen(&it.file)
        };
        let (restored, lost): (Vec<_>, Vec<_>) =
            head.damaged.iter().filter(|it| !is_derived(it)).partition(|it| {
                report.restored.contains(&it.path)
                    || (!accepts_loss && report.untried.contains(&it.path))
            });
        // A rebuild would drop the calls of spans that may yet be restored.
        let can_rebuild = accepts_loss || !lost.iter().any(|it| holds_up_rebuild(it));
        let is_settled = |it: &&QuarantinedFile| {
            is_derived(it)
                || restored.contains(it)
                || (accepts_loss && it.file.table == Table::Spans)
        };
        let must_rebuild =
            can_rebuild && head.damaged.iter().filter(is_settled).any(|it| !it.is_in_inbox);
        self.amend(async |transaction| {
            restored
                .iter()
                .filter(|it| it.is_in_inbox || can_rebuild)
                .for_each(|it| transaction.restore(&it.path));
            transaction.abandon(|it| accepts_loss && lost.contains(&it));
            // Version 0 marks the tables as outdated, so reads fail until the rebuild commits.
            transaction.rules.version = if must_rebuild { 0 } else { transaction.rules.version };
            Ok(())
        })
        .await?;
        self.drain(|_| {}).await?;
        Ok(lost.into_iter().filter(|_| accepts_loss).cloned().collect())
    }
}

pub(crate) fn holds_up_rebuild(damage: &QuarantinedFile) -> bool {
    damage.file.table == Table::Spans && !damage.is_in_inbox
}

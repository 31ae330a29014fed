//! What is done about damaged files.

use uptake_schemas::Table;
use uptake_store::{Checkup, Draft, StoreError};

use crate::{RefineError, Refiner};

impl Refiner {
    /// The rest goes on without it, and the figures of its time are refused.
    pub(crate) async fn set_aside(&mut self, path: &str, reason: &str) -> Result<(), RefineError> {
        self.amend(async |draft| {
            if draft.set_aside(path, reason) {
                tracing::error!(path, reason, "setting a damaged file aside; run `uptake verify`");
            }
            Ok(())
        })
        .await
    }

    /// Sets aside what `verify` found damaged, takes back what is whole again, and rebuilds what can be.
    /// With `accepts_loss`, it then forgets the rest, and returns how many rows those held.
    pub async fn repair(
        &mut self,
        checkup: &Checkup,
        accepts_loss: bool,
    ) -> Result<usize, RefineError> {
        for fault in &checkup.faults {
            if let StoreError::Damaged { path, reason } = fault {
                self.amend(async |draft| Ok(_ = draft.set_aside(path, reason))).await?;
            }
        }
        let head = Draft::open(&self.project).await?;
        let is_restored = |path: &String| checkup.restored.contains(path);
        let is_derived = |it: &uptake_store::Damage| {
            it.file.table != Table::Spans && !head.past().is_frozen(&it.file)
        };
        let must_rebuild = head
            .damaged
            .iter()
            .any(|it| is_derived(it) || (is_restored(&it.path) && !it.is_in_inbox));
        self.amend(async |draft| {
            for damage in head.damaged.iter().filter(|it| is_restored(&it.path) && !is_derived(it))
            {
                draft.take_back(&damage.path);
            }
            // Until the rebuild is in, readers must not count on the tables.
            draft.rules.version = if must_rebuild { 0 } else { draft.rules.version };
            Ok(())
        })
        .await?;
        self.drain(|_| {}).await?;
        if !accepts_loss {
            return Ok(0);
        }
        let lost = self.project.catalog().await?.damaged.clone();
        self.amend(async |draft| Ok(draft.write_off(|it| lost.contains(it)))).await?;
        self.drain(|_| {}).await?;
        Ok(lost.iter().map(|it| it.file.rows).sum())
    }
}

//! Stores each project's Parquet files, its metadata, and the commit log that says which files are
//! live.
//!
//! - A write that returns is on stable storage.
//! - Files never change. A [`Transaction`] collects new and replaced files, and one log entry publishes
//!   them all, so a reader sees a whole refine pass or none of it. A reader has a [`TableSnapshot`],
//!   which cannot write.
//! - The only primitive is create-if-absent. There are no locks, and nothing to recover after a
//!   crash. Of two writers that race, one gets [`StoreError::Conflict`] and recomputes.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # use uptake_schemas::Timestamp;
//! # use uptake_store::{Transaction, Project, StoreError};
//! # #[tokio::main] async fn main() -> Result<(), StoreError> {
//! let project = Project::in_memory();
//! let (mut first, mut second) = (Transaction::begin(&project).await?, Transaction::begin(&project).await?);
//! first.commit(Timestamp::now()).await?;
//! assert!(matches!(second.commit(Timestamp::now()).await, Err(StoreError::Conflict)));
//! # Ok(()) }
//! ```

mod alerts;
mod backup;
mod catalog;
mod checksum;
mod correlations;
mod directory;
mod durable;
mod error;
mod format;
mod gc;
mod inbox;
mod layout;
mod loaded_file;
mod location;
mod log;
mod lookup;
mod manifest;
mod membership;
mod metadata;
mod meters;
mod overlay;
mod page_cache;
mod plans;
mod project;
mod quarantine;
mod rewrite;
mod rollups;
mod s3;
mod sessions;
mod snapshot;
mod sort;
mod splice;
mod store;
#[cfg(test)]
mod suite;
mod tokens;
mod transaction;

pub use alerts::{Alert, AlertFailure};
pub use catalog::{
    Catalog, Coverage, DataFile, FileId, RetentionState, RollupSource, Rules, Summary,
};
pub use correlations::SavedRun;
pub use directory::{create_private_directory, open_directory};
pub use durable::{Step, steps_of_a_put};
pub use error::StoreError;
pub use gc::GRACE;
pub use inbox::{FetchedFile, Inbox, InboxFile};
pub use layout::holds_rows;
pub use loaded_file::LoadedFile;
pub use location::{Bucket, Location};
pub use log::FORMAT_VERSION;
pub use membership::{Membership, Share};
pub use metadata::{GateRun, LogEntry, Member, ProjectMetadata, ReleaseRun, Retention};
pub use meters::Meters;
pub use overlay::Overlay;
pub use plans::{EarlierPlan, plan_id};
pub use project::{Project, SharedRead};
pub use quarantine::{QuarantinedFile, VerifyReport};
pub use rollups::RollupWriter;
pub use s3::requests_to_s3;
pub use sessions::Identity;
pub use snapshot::TableSnapshot;
pub use store::Store;
pub use tokens::{TOKEN_PREFIX, Token, TokenRequest, bearer_token, new_secret, project_of_token};
pub use transaction::Transaction;

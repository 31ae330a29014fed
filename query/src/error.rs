//! Why a query failed, in kinds that tell the caller what to do.

use std::error::Error;
use std::io;

use datafusion::error::DataFusionError;
use uptake_refine::RefineError;
use uptake_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// The request cannot be answered as it is. The message says what to change.
    #[error("{0}")]
    InvalidRequest(String),
    /// The running queries have used up the memory or the spill space. This one may fit when it
    /// runs alone.
    #[error("{0}")]
    OverLimit(String),
    #[error("too many of this project's queries are waiting; try again in a moment")]
    Busy,
    #[error(transparent)]
    Refine(#[from] RefineError),
    /// A bug in Uptake.
    #[error("{0}")]
    Engine(String),
}

impl QueryError {
    /// The file's path and what is wrong with it, if a damaged file caused the error.
    pub fn damage(&self) -> Option<(String, String)> {
        match self {
            Self::Refine(RefineError::Store(StoreError::Damaged { path, reason })) => {
                Some((path.clone(), reason.clone()))
            }
            _ => None,
        }
    }

    fn of_spill(error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::QuotaExceeded => Self::OverLimit(format!(
                "{error}; choose a shorter range, or raise queries.max_spill_mib"
            )),
            _ => StoreError::Unavailable(format!(
                "cannot spill to disk (see queries.spill_dir): {error}"
            ))
            .into(),
        }
    }
}

/// Classifies a DataFusion error by its type. The text is never parsed, because it can quote
/// whatever a user typed.
impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        if let Some(fault) = StoreError::behind(&error) {
            fault.into()
        } else if let DataFusionError::ResourcesExhausted(reason) = error.find_root() {
            Self::OverLimit(format!(
                "{reason}; choose a shorter range, or raise queries.max_memory_mib"
            ))
        } else if let Some(fault) = causes.find_map(|cause| cause.downcast_ref()) {
            Self::of_spill(fault)
        } else {
            Self::Engine(error.strip_backtrace())
        }
    }
}

impl From<StoreError> for QueryError {
    fn from(error: StoreError) -> Self {
        Self::Refine(error.into())
    }
}

impl From<arrow::error::ArrowError> for QueryError {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Engine(error.to_string())
    }
}

impl From<serde_json::Error> for QueryError {
    fn from(error: serde_json::Error) -> Self {
        Self::Engine(error.to_string())
    }
}

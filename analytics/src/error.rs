use datafusion::error::DataFusionError;
use uptake_refine::RefineError;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// The question cannot be answered as it was put. The message says what to change.
    #[error("{0}")]
    Unanswerable(String),
    #[error(transparent)]
    Refine(#[from] RefineError),
    #[error("{0}")]
    Engine(String),
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        let mut causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
        match (
            causes.find_map(|it| it.downcast_ref::<uptake_store::StoreError>()),
            error.find_root(),
        ) {
            (Some(own), _) => Self::Engine(own.to_string()),
            (_, DataFusionError::ResourcesExhausted(_)) => {
                let most = crate::limits::limits().max_memory_mib;
                Self::Unanswerable(format!(
                    "the queries under way need over {most} MiB; choose a shorter range, or raise queries.max_memory_mib"
                ))
            }
            _ => Self::Engine(error.strip_backtrace()),
        }
    }
}

impl From<uptake_store::StoreError> for QueryError {
    fn from(error: uptake_store::StoreError) -> Self {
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

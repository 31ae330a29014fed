use datafusion::error::DataFusionError;
use uptake_refine::RefineError;
use uptake_store::StoreError;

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

impl QueryError {
    /// The path and the fault, if a damaged file is the cause.
    pub fn damage(&self) -> Option<(String, String)> {
        match self {
            Self::Refine(RefineError::Store(StoreError::Damaged { path, reason })) => {
                Some((path.clone(), reason.clone()))
            }
            _ => None,
        }
    }
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        // The Parquet reader passes some errors on as text.
        let text = error.strip_backtrace();
        let damage = text.split_once(".parquet is damaged: ").and_then(|(before, after)| {
            let (path, reason) = (
                before.rsplit(' ').next()?.to_owned() + ".parquet",
                after.split(". `").next()?.into(),
            );
            Some(StoreError::Damaged { path, reason })
        });
        match (damage, error.find_root()) {
            (Some(damage), _) => damage.into(),
            (_, DataFusionError::ResourcesExhausted(_)) => {
                let most = crate::limits::limits().max_memory_mib;
                Self::Unanswerable(format!(
                    "the queries under way need over {most} MiB; choose a shorter range, or raise queries.max_memory_mib"
                ))
            }
            _ => Self::Engine(text),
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

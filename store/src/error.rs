//! The store's error type, and its conversions to and from `object_store` errors.

use object_store::path::Path;

/// Why a read or a write of the store failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Nothing was committed. Start again from the log's new head.
    #[error("another writer committed first")]
    Conflict,
    /// The commit may or may not have succeeded. Start again with a new transaction.
    #[error("other writers moved the log on during this commit")]
    CommitUnknown,
    /// The storage backend failed. A retry may succeed.
    #[error("storage failed: {0}")]
    Unavailable(String),
    #[error("{0}")]
    Settings(String),
    #[error(
        "this store lets a second create of one key succeed, so writers could overwrite each other; \
         use one that honours `If-None-Match: *`"
    )]
    Overwrites,
    #[error("{path} is damaged: {reason}. `uptake verify` says what to do")]
    Damaged { path: String, reason: String },
    #[error("this data was written by a newer Uptake ({0}); upgrade to open it")]
    TooNew(String),
    #[error("could not encode rows, which is a bug in Uptake: {0}")]
    Encoding(String),
}

impl StoreError {
    /// Whether another writer committed first, so the work should be redone on the newest commit.
    pub fn is_lost_race(&self) -> bool {
        matches!(self, Self::Conflict | Self::CommitUnknown)
    }

    /// Finds the storage error, if any, that caused another library's error. Only error types are
    /// inspected, because an error's text can quote user input.
    pub fn behind(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        let causes = || std::iter::successors(Some(error), |cause| cause.source());
        causes().find_map(|cause| cause.downcast_ref().cloned()).or_else(|| {
            let refusal = causes().find(|cause| cause.is::<object_store::Error>())?;
            Some(Self::Unavailable(in_short(refusal)))
        })
    }

    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged { path: path.to_string(), reason: reason.to_string() }
    }

    pub(crate) fn missing(path: &Path) -> Self {
        Self::damaged(path, "it is missing")
    }

    pub(crate) fn encoding(reason: impl ToString) -> Self {
        Self::Encoding(reason.to_string())
    }
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::Generic { source, .. } => source
                .downcast()
                .map_or_else(|other| Self::Unavailable(in_short(&*other)), |own| *own),
            error => Self::Unavailable(in_short(&error)),
        }
    }
}

/// Shortens an error to its useful part. A bucket's error is a page of XML, and a connection error
/// has its reason at the end of its chain of causes.
fn in_short(error: &(dyn std::error::Error + 'static)) -> String {
    let text = error.to_string();
    let field = |name| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let cause =
        std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error).to_string();
    match field("Code").zip(field("Message")) {
        Some((code, message)) => format!("{message} ({code})"),
        None if text.contains(&cause) => text,
        None => format!("{text}: {cause}"),
    }
}

/// Wraps the error so that converting it back returns the original.
impl From<StoreError> for object_store::Error {
    fn from(error: StoreError) -> Self {
        Self::Generic { store: "Uptake", source: error.into() }
    }
}

pub(crate) fn create_only() -> object_store::Error {
    object_store::Error::NotSupported { source: "files are only ever created whole".into() }
}

/// Turns a "not found" error into `None`.
pub(crate) fn if_present<T>(result: object_store::Result<T>) -> Result<Option<T>, StoreError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

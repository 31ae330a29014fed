use object_store::path::Path;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Nothing was committed. Start again from the log's new head.
    #[error("another writer committed first")]
    Conflict,
    /// The commit may or may not have landed. Start again with a new transaction.
    #[error("other writers moved the log on during this commit")]
    CommitUnknown,
    /// Worth a retry.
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
    /// Whether another writer got in the way, so that the work should be done again on the newest commit.
    pub fn is_lost_race(&self) -> bool {
        matches!(self, Self::Conflict | Self::CommitUnknown)
    }

    /// The fault of the storage that caused another library's error, if one did. Only types are looked
    /// at: an error's text can quote whatever a user typed.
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

/// A bucket's refusal comes as a page of XML, and a failed connection has its reason last.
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

/// It comes out again as it went in.
impl From<StoreError> for object_store::Error {
    fn from(error: StoreError) -> Self {
        Self::Generic { store: "Uptake", source: error.into() }
    }
}

pub(crate) fn create_only() -> object_store::Error {
    object_store::Error::NotSupported { source: "files are only ever created whole".into() }
}

/// Makes a missing object an answer instead of an error.
pub(crate) fn if_present<T>(result: object_store::Result<T>) -> Result<Option<T>, StoreError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

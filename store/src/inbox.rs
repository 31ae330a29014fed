//! Spans that are acknowledged but not yet refined.

use arrow::error::ArrowError;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use uptake_schemas::{Interval, PackedSpans, Row, Span, Table, Timestamp};

use crate::format::BATCH_ROWS;
use crate::layout::{PACKED_SPANS, PARQUET};
use crate::{DataFile, FileId, Project, QuarantinedFile, StoreError, Summary, checksum, gc};

/// A project's inbox: the files of spans that are waiting to be refined.
pub struct Inbox<'a>(pub(crate) &'a Project);

/// A file in the inbox. Its name includes its span count and time range, so a listing gives the
/// size of the backlog, and the time range of a file that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InboxFile {
    pub name: String,
    pub spans: usize,
    time: Interval,
}

impl InboxFile {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let mut numbers =
            checksum::parts(name)?.0.split('_').skip(1).map(|it| it.parse::<i64>().ok());
        let [spans, first, last] = [numbers.next()??, numbers.next()??, numbers.next()??];
        Some(Self {
            name: name.to_owned(),
            spans: spans.try_into().ok()?,
            time: Interval { first: Timestamp(first), last: Timestamp(last) },
        })
    }

    pub(crate) fn as_spans(&self) -> DataFile {
        DataFile {
            id: FileId::nil(),
            table: Table::Spans,
            rows: self.spans,
            bytes: 0,
            checksum: 0,
            time: self.time,
            summary: Summary::default(),
        }
    }
}

impl Inbox<'_> {
    pub fn path(&self, name: &str) -> Path {
        self.0.layout.inbox().join(name)
    }

    /// Stores the spans in a new inbox file. They are durable when this returns.
    pub async fn put(&self, spans: PackedSpans) -> Result<(), StoreError> {
        let Some(Interval { first, last }) = spans.start_times() else { return Ok(()) };
        let stem = format!("{}_{}_{}_{}", uuid::Uuid::now_v7(), spans.count(), first.0, last.0);
        let bytes = spans.into_bytes();
        let name = checksum::name(stem, checksum::of(&bytes), PACKED_SPANS);
        self.0.create_file(&self.path(&name), bytes).await?;
        self.0.meters.arrivals.notify_one();
        Ok(())
    }

    /// Waits until this process has put a file since the previous wait ended.
    pub async fn arrival(&self) {
        self.0.meters.arrivals.notified().await
    }

    /// Lists the inbox's files, oldest first.
    pub async fn list(&self) -> Result<Vec<InboxFile>, StoreError> {
        let objects: Vec<_> =
            self.0.objects.list(Some(&self.0.layout.inbox())).try_collect().await?;
        let mut files: Vec<_> =
            objects.iter().filter_map(|it| InboxFile::parse(it.location.filename()?)).collect();
        files.sort_unstable();
        Ok(files)
    }

    /// Reads an inbox file. Returns `None` if a refine pass has committed its spans and deleted it.
    pub async fn fetch(&self, file: &InboxFile) -> Result<Option<FetchedFile>, StoreError> {
        let path = self.path(&file.name);
        Ok(self.0.read_whole(&path).await?.map(|bytes| FetchedFile { path, bytes }))
    }

    /// Like [`Self::fetch`] for each, in order, and several at a time.
    pub async fn fetch_all(
        &self,
        files: &[&InboxFile],
    ) -> Vec<Result<Option<FetchedFile>, StoreError>> {
        let fetches = Vec::from_iter(files.iter().map(|file| self.fetch(file)));
        futures::stream::iter(fetches).buffered(self.0.reads_at_once).collect().await
    }

    /// Deletes inbox files. Call this only for files that a commit has consumed.
    pub async fn delete(&self, names: &[String]) -> Result<(), StoreError> {
        gc::delete(&*self.0.objects, names.iter().map(|name| self.path(name))).await
    }
}

/// An inbox file in memory, still compressed.
pub struct FetchedFile {
    path: Path,
    bytes: Bytes,
}

impl FetchedFile {
    /// Decodes the spans, and adds all or none of them to `spans`. The checksum has already passed, so a
    /// failure here means that the file was written incorrectly.
    pub fn decode_into(self, spans: &mut Vec<Span>) -> Result<(), StoreError> {
        let before = spans.len();
        let decoded = match self.path.extension() {
            Some(PARQUET) => decode_format_1(self.bytes, spans).map_err(|error| error.to_string()),
            _ => PackedSpans::unpack(self.bytes, spans).map_err(|error| error.to_string()),
        };
        decoded.map_err(|error| {
            spans.truncate(before);
            tracing::error!(path = %self.path, %error, "cannot decode an inbox file");
            StoreError::damaged(&self.path, QuarantinedFile::CRASHED)
        })
    }
}

/// Reads an inbox file of format 1, which is Parquet.
fn decode_format_1(bytes: Bytes, spans: &mut Vec<Span>) -> Result<(), ArrowError> {
    let options = ArrowReaderOptions::new().with_schema(Span::schema());
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options)?;
    for batch in builder.with_batch_size(BATCH_ROWS).build()? {
        spans.extend(Span::from_batch(&batch?)?);
    }
    Ok(())
}

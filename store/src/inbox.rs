//! Spans that are acknowledged but not yet refined.

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt, PutMode};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use uptake_schemas::{Row, Span, Table};

use crate::error::if_present;
use crate::format::{BATCH_ROWS, FileWriter};
use crate::{Project, StoreError};

pub struct Inbox<'a>(pub(crate) &'a Project);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InboxFile {
    pub name: String,
    /// Part of the name, so that a listing tells the size of the backlog.
    pub spans: usize,
}

impl InboxFile {
    fn parse(object: &ObjectMeta) -> Option<Self> {
        let name = object.location.filename()?;
        let spans = name.strip_suffix(".parquet")?.rsplit_once('-')?.1.parse().ok()?;
        Some(Self { name: name.to_owned(), spans })
    }
}

impl Inbox<'_> {
    /// Stores batches of [`Span`]s as one file. They are durable when this returns.
    pub async fn put(&self, batches: Vec<RecordBatch>) -> Result<(), StoreError> {
        let spans: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let encode = move || {
            let mut writer = FileWriter::new(Table::Spans)?;
            batches.iter().try_for_each(|batch| writer.write(batch))?;
            writer.finish()
        };
        let bytes = tokio::task::spawn_blocking(encode).await.map_err(StoreError::encoding)??;
        let path = self.0.layout.inbox().join(format!("{}-{spans}.parquet", uuid::Uuid::now_v7()));
        self.0.objects.put_opts(&path, bytes.into(), PutMode::Create.into()).await?;
        Ok(())
    }

    /// Oldest first.
    pub async fn list(&self) -> Result<Vec<InboxFile>, StoreError> {
        let objects: Vec<_> =
            self.0.objects.list(Some(&self.0.layout.inbox())).try_collect().await?;
        let mut files: Vec<_> = objects.iter().filter_map(InboxFile::parse).collect();
        files.sort_unstable();
        Ok(files)
    }

    /// `None` means that a refine pass has committed the file's spans and deleted it.
    pub async fn fetch(&self, file: &InboxFile) -> Result<Option<Fetched>, StoreError> {
        let path = self.0.layout.inbox().join(&*file.name);
        let Some(object) = if_present(self.0.objects.get(&path).await)? else { return Ok(None) };
        Ok(Some(Fetched { path, bytes: object.bytes().await? }))
    }

    /// Only for a file that a commit has consumed.
    pub async fn delete(&self, name: &str) -> Result<(), StoreError> {
        if_present(self.0.objects.delete(&self.0.layout.inbox().join(name)).await).map(drop)
    }
}

/// An inbox file in memory, still compressed.
pub struct Fetched {
    path: Path,
    bytes: Bytes,
}

impl Fetched {
    pub fn spans(self) -> Result<Vec<Span>, StoreError> {
        let options = ArrowReaderOptions::new().with_schema(Span::schema());
        let batches = ParquetRecordBatchReaderBuilder::try_new_with_options(self.bytes, options)
            .and_then(|builder| builder.with_batch_size(BATCH_ROWS).build())
            .map_err(|error| StoreError::damaged(&self.path, error))?;
        let mut spans = Vec::new();
        for batch in batches {
            let rows = batch.and_then(|batch| Span::from_batch(&batch));
            spans.extend(rows.map_err(|error| StoreError::damaged(&self.path, error))?);
        }
        Ok(spans)
    }
}

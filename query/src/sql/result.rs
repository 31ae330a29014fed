//! The result of a user's SQL, and the ways to read it within the memory limit.

use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::records::deserialize;
use crate::{QueryError, Snapshot};

const MAX_ROWS: usize = 2_000_000;
/// The largest result, measured as [`Rows`], where each value takes about `VALUE_BYTES` beside its
/// text.
const MAX_BYTES: usize = 1 << 30;
const VALUE_BYTES: usize = 128;
/// How many rows become JSON values at a time. Those take far more memory than Arrow's.
const CHUNK_ROWS: usize = 512;
/// The most JSON text that is held in memory. The rest waits on disk.
const MAX_JSON_IN_MEMORY: usize = 1 << 20;

type Row = Map<String, Value>;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Rows {
    /// The columns' names. No two are the same.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

/// [`Rows`] as JSON text.
pub struct JsonText {
    pub length: u64,
    pub chunks: BoxStream<'static, std::io::Result<Bytes>>,
}

/// A query that has started, and whose rows have not been read yet.
pub struct SqlResult<'a> {
    snapshot: &'a Snapshot,
    pub(crate) schema: SchemaRef,
    batches: SendableRecordBatchStream,
    rows_so_far: usize,
    bytes_so_far: usize,
}

/// A repeated name gets `_2`, `_3` and so on.
fn with_distinct_names(schema: &Schema) -> SchemaRef {
    let mut fields: Vec<arrow::datatypes::Field> = Vec::new();
    for field in schema.fields() {
        let mut name = field.name().clone();
        let mut copy = 1;
        while fields.iter().any(|earlier| *earlier.name() == name) {
            copy += 1;
            name = format!("{}_{copy}", field.name());
        }
        fields.push((**field).clone().with_name(name).with_nullable(true));
    }
    Arc::new(Schema::new(fields))
}

fn chunks_of(batch: &RecordBatch) -> impl Iterator<Item = Result<Vec<Row>, QueryError>> {
    let starts = (0..batch.num_rows()).step_by(CHUNK_ROWS);
    starts.map(|start| {
        let chunk = batch.slice(start, CHUNK_ROWS.min(batch.num_rows() - start));
        // This fails on a value that has no JSON form, such as a map whose keys are numbers.
        deserialize(&chunk).map_err(blame)
    })
}

impl<'a> SqlResult<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, batches: SendableRecordBatchStream) -> Self {
        let schema = with_distinct_names(&batches.schema());
        Self { snapshot, schema, batches, rows_so_far: 0, bytes_so_far: 0 }
    }

    fn no_rows(&self) -> Rows {
        let columns = self.schema.fields().iter().map(|field| field.name().clone()).collect();
        Rows { columns, rows: Vec::new() }
    }

    /// DataFusion's nested-loop join can panic when it is refused memory and starts over. That is
    /// reported as the memory limit. Any other panic is a bug, and goes on.
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>, QueryError> {
        match AssertUnwindSafe(self.batches.try_next()).catch_unwind().await {
            Ok(batch) => batch.map_err(blame),
            Err(panic) => match self.snapshot.runtime.memory.refusal() {
                Some(refusal) => Err(refusal.into()),
                None => std::panic::resume_unwind(panic),
            },
        }
    }

    /// The next batch, under distinct column names and within the limits on a result.
    async fn next(&mut self) -> Result<Option<RecordBatch>, QueryError> {
        let Some(batch) = self.next_batch().await? else { return Ok(None) };
        self.rows_so_far += batch.num_rows();
        for column in batch.columns() {
            let text_bytes = column.to_data().get_slice_memory_size().unwrap_or(0);
            self.bytes_so_far += text_bytes + VALUE_BYTES * column.len();
        }
        if self.rows_so_far > MAX_ROWS || self.bytes_so_far > MAX_BYTES {
            return Err(QueryError::InvalidRequest(format!(
                "the result has over {MAX_ROWS} rows, or 1 GiB; narrow it, add a LIMIT, or use `uptake export`"
            )));
        }
        let fields = batch.schema_ref().fields().iter().zip(self.schema.fields());
        let renamed = fields.map(|(field, named)| (**field).clone().with_name(named.name()));
        let schema = Arc::new(Schema::new(Vec::from_iter(renamed)));
        Ok(Some(RecordBatch::try_new(schema, batch.columns().to_vec())?))
    }

    /// The first rows, and how many there are in all.
    pub async fn first(mut self, wanted: usize) -> Result<(Rows, usize), QueryError> {
        let mut result = self.no_rows();
        while let Some(batch) = self.next().await? {
            let missing = batch.num_rows().min(wanted - result.rows.len());
            for rows in chunks_of(&batch.slice(0, missing)) {
                result.rows.extend(rows?);
            }
        }
        Ok((result, self.rows_so_far))
    }

    /// All rows. They count toward the memory limit until the snapshot is dropped.
    pub async fn hold(mut self) -> Result<Rows, QueryError> {
        let (mut result, memory) = (self.no_rows(), self.snapshot.reservation("a SQL result"));
        while let Some(batch) = self.next().await? {
            // A page makes a copy of its own.
            memory.try_resize(2 * self.bytes_so_far)?;
            for rows in chunks_of(&batch) {
                result.rows.extend(rows?);
            }
        }
        self.snapshot.results.lock().unwrap_or_else(PoisonError::into_inner).push(memory);
        Ok(result)
    }

    /// All rows as JSON. The query runs to its end first, so that a failure is an error and never a
    /// shorter answer.
    pub async fn into_json(mut self) -> Result<JsonText, QueryError> {
        let columns = serde_json::to_string(&self.no_rows().columns)?;
        let mut text = format!(r#"{{"columns":{columns},"rows":["#).into_bytes();
        let spill =
            self.snapshot.runtime.environment.disk_manager.create_tmp_file("a SQL result")?;
        let mut on_disk = spill.open_writer()?;
        let mut separator = "";
        while let Some(batch) = self.next().await? {
            for rows in chunks_of(&batch) {
                for row in rows? {
                    text.extend(std::mem::replace(&mut separator, ",").bytes());
                    serde_json::to_writer(&mut text, &row)?;
                }
                if text.len() > MAX_JSON_IN_MEMORY {
                    on_disk.write_all(&text).map_err(DataFusionError::from)?;
                    text.clear();
                }
            }
            // Encoding never waits, so it would keep this thread from other projects' queries.
            tokio::task::yield_now().await;
        }
        on_disk.finish()?;
        text.extend(b"]}");
        let length = spill.size().unwrap_or(0) + text.len() as u64;
        let start = spill.read_stream()?.map_err(std::io::Error::other);
        Ok(JsonText {
            length,
            chunks: start.chain(futures::stream::iter([Ok(text.into())])).boxed(),
        })
    }
}

/// Treats an error in a user's SQL as that user's mistake, unless the storage or a limit caused it.
pub(super) fn blame(error: impl Into<QueryError>) -> QueryError {
    match error.into() {
        QueryError::Engine(reason) => QueryError::InvalidRequest(in_plain_words(&reason)),
        other => other,
    }
}

/// DataFusion's message without its advice to report a bug, its list of signatures and Arrow's type names.
fn in_plain_words(message: &str) -> String {
    const NO_MATCH: &str = "No function matches the given name and argument types ";
    let call = message.split_once(NO_MATCH).and_then(|(_, rest)| rest.split('\'').nth(1));
    let message = match call {
        Some(call) => {
            format!("there is no function {call}; check the number and the types of its arguments")
        }
        None => message
            .lines()
            .filter(|line| !line.contains("bug in DataFusion"))
            .collect::<Vec<_>>()
            .join("\n"),
    };
    message.replace("Internal error: ", "").replace("Utf8View", "text").replace("Utf8", "text")
}

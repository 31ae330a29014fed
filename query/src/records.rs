//! Turns query results into Rust values.

use arrow::array::RecordBatch;
use arrow::json::writer::{JsonArray, WriterBuilder};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use serde::de::DeserializeOwned;

use crate::QueryError;

/// One row of a result whose columns are not known in advance, by column name.
pub type Record = serde_json::Map<String, serde_json::Value>;

/// A type whose fields are the columns of a query.
pub trait FromRow: DeserializeOwned + Send + 'static {}
impl<T: DeserializeOwned + Send + 'static> FromRow for T {}

/// How many batches a query may be ahead of the code that visits them.
const BATCHES_AHEAD: usize = 2;

async fn result_of<T: 'static>(task: SpawnedTask<T>) -> Result<T, QueryError> {
    Ok(task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?)
}

/// Runs a long computation on a thread of its own, so that it holds up no other query.
/// It runs to its end even if its request is dropped, so it must own its memory reservation.
pub async fn compute<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, QueryError> {
    result_of(SpawnedTask::spawn_blocking(work)).await
}

/// Runs a query whose columns are the fields of `T`. It is a task of its own, so that a page's queries
/// are planned and read on several cores.
pub async fn collect<T: FromRow>(query: DataFrame) -> Result<Vec<T>, QueryError> {
    let read = async {
        let mut rows = Vec::new();
        for batch in query.collect().await? {
            rows.extend(deserialize(&batch)?);
        }
        Ok(rows)
    };
    result_of(SpawnedTask::spawn(read)).await?
}

pub fn deserialize<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>, QueryError> {
    let mut writer =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    Ok(serde_json::from_slice(&writer.into_inner())?)
}

/// Like [`for_each_batch`], where `add` runs in a task of its own. Several such folds of one request can
/// then use several cores.
pub async fn fold_batches<S: Send + 'static>(
    query: DataFrame,
    mut state: S,
    mut add: impl FnMut(&mut S, &RecordBatch) -> Result<(), QueryError> + Send + 'static,
) -> Result<S, QueryError> {
    let fold = async move {
        for_each_batch(query, |batch| add(&mut state, batch)).await?;
        Ok(state)
    };
    result_of(SpawnedTask::spawn(fold)).await?
}

/// Runs a query whose result is too large to hold, and shows `visit` each batch of it. The query is a
/// task of its own, which reads the next batch meanwhile.
pub async fn for_each_batch(
    query: DataFrame,
    mut visit: impl FnMut(&RecordBatch) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(BATCHES_AHEAD);
    let reading = SpawnedTask::spawn(async move {
        let mut batches = query.execute_stream().await?;
        while let Some(batch) = batches.try_next().await? {
            if sender.send(batch).await.is_err() {
                break;
            }
        }
        Ok(())
    });
    while let Some(batch) = receiver.recv().await {
        visit(&batch)?;
    }
    result_of(reading).await?
}

//! Saved correlations and mappings. A run's files are written first, and become live once the
//! project's metadata refers to them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use chrono::{DateTime, SubsecRound, Utc};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::if_present;
use crate::format::FileWriter;
use crate::layout::PARQUET;
use crate::metadata::{Edit, ProjectMetadata};
use crate::{Project, StoreError, checksum};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SavedRun {
    pub id: String,
    /// The size in bytes of the file that holds the run's rows.
    pub bytes: u64,
    pub checksum: u32,
    pub saved: DateTime<Utc>,
    pub author: String,
    pub summary: Value,
}

impl ProjectMetadata {
    /// Adds a run. An earlier run of the same name is renamed by appending its time, as in
    /// `acme_2026_03_02_120000`.
    pub(crate) fn add_run(&mut self, name: String, run: SavedRun) {
        let stem: String = name.chars().take(40).collect();
        if let Some(earlier) = self.correlations.insert(name, run) {
            let dated = format!("{stem}_{}", earlier.saved.format("%Y_%m_%d_%H%M%S"));
            let numbered = (2..).map(|number| format!("{dated}_{number}"));
            let mut names = std::iter::once(dated.clone()).chain(numbered);
            let free = names.find(|name| !self.correlations.contains_key(name));
            self.correlations.insert(free.expect("names without end"), earlier);
        }
    }
}

impl Project {
    /// The paths of a run's two files: its rows (Parquet) and its description (JSON).
    pub(crate) fn files_of_run(&self, run: &SavedRun) -> [Path; 2] {
        [checksum::name(&run.id, run.checksum, PARQUET), format!("{}.json", run.id)]
            .map(|name| self.layout.correlations().join(name))
    }

    /// The object store and path of the Parquet file with a run's rows.
    pub fn rows_of_run(&self, run: &SavedRun) -> (Arc<dyn ObjectStore>, Path) {
        let [rows, _] = self.files_of_run(run);
        (self.objects.clone(), rows)
    }

    /// Reads a run's JSON description.
    pub async fn about_run(&self, run: &SavedRun) -> Result<Bytes, StoreError> {
        Ok(self.objects.get(&self.files_of_run(run)[1]).await?.bytes().await?)
    }

    /// Saves a correlation run under `name`. An earlier run of that name is kept, and renamed.
    pub async fn save_run(
        &self,
        name: &str,
        (schema, batches): (SchemaRef, Vec<RecordBatch>),
        about: Vec<u8>,
        summary: Value,
        author: &str,
    ) -> Result<(), StoreError> {
        let encode = move || {
            let mut writer = FileWriter::with_schema(schema)?;
            batches.iter().try_for_each(|batch| writer.write(batch))?;
            writer.finish()
        };
        let rows = tokio::task::spawn_blocking(encode).await.map_err(StoreError::encoding)??;
        let (id, bytes) = (uuid::Uuid::now_v7().to_string(), rows.len() as u64);
        let run = SavedRun {
            id,
            bytes,
            checksum: checksum::of(&rows),
            saved: Utc::now().trunc_subsecs(0),
            author: author.into(),
            summary,
        };
        for (path, content) in self.files_of_run(&run).iter().zip([rows, about.into()]) {
            self.create_file(path, content).await?;
        }
        let edit = Edit::NewCorrelation { name: name.into(), run: run.clone() };
        let is_new =
            |it: &ProjectMetadata| it.correlations.values().all(|other| other.id != run.id);
        self.edit(author, &format!("saved the correlation {name}"), edit, is_new).await
    }

    /// The names of the runs that have a file among these faults.
    pub async fn damaged_runs(&self, faults: &[StoreError]) -> Result<Vec<String>, StoreError> {
        let is_damaged = |file: &Path| {
            faults
                .iter()
                .any(|it| matches!(it, StoreError::Damaged { path, .. } if path == file.as_ref()))
        };
        let metadata = self.metadata().await?;
        let runs = metadata
            .correlations
            .iter()
            .filter(|it| self.files_of_run(it.1).iter().any(is_damaged));
        Ok(runs.map(|it| it.0.clone()).collect())
    }

    /// Deletes a saved run. Returns false if no run has this name.
    pub async fn delete_run(&self, name: &str, author: &str) -> Result<bool, StoreError> {
        let Some(run) = self.metadata().await?.correlations.get(name).cloned() else {
            return Ok(false);
        };
        let edit = Edit::Correlation { name: name.into(), run: None };
        let change = format!("deleted the correlation {name}");
        self.edit(author, &change, edit, |it| it.correlations.get(name) == Some(&run)).await?;
        // A concurrent save under this name may have renamed the run, which then keeps its files.
        if self.metadata().await?.correlations.values().all(|other| other.id != run.id) {
            for path in self.files_of_run(&run) {
                if_present(self.objects.delete(&path).await)?;
            }
        }
        Ok(true)
    }

    pub async fn save_mapping(
        &self,
        name: &str,
        mapping: Value,
        author: &str,
    ) -> Result<(), StoreError> {
        let edit = Edit::Mapping { name: name.into(), mapping: mapping.clone() };
        self.edit(author, &format!("saved the mapping {name}"), edit, |it| {
            it.mappings.get(name) != Some(&mapping)
        })
        .await
    }
}

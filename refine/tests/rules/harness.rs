//! A project in memory that spans can be sent to, and whose calls can be read.

use arrow::json::ArrayWriter;
use prost::Message;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use uptake_collector::{Collector, Settings};
use uptake_otlp::Encoding;
use uptake_refine::{Refiner, read_committed};
use uptake_schemas::{Call, CallKind, Row, Table, Timestamp, Twin, Vantage};
use uptake_simulate::{Emitted, request};
use uptake_store::Project;

pub struct Refined {
    runtime: Runtime,
    project: Project,
}

impl Refined {
    pub fn new() -> Self {
        Self { runtime: Runtime::new().unwrap(), project: Project::in_memory() }
    }

    pub fn with(spans: impl IntoIterator<Item = Emitted>) -> Self {
        Self::in_turn([Vec::from_iter(spans)])
    }

    /// Each batch gets a refine pass of its own.
    pub fn in_turn(batches: impl IntoIterator<Item = Vec<Emitted>>) -> Self {
        let refined = Self::new();
        batches.into_iter().for_each(|batch| refined.import(batch));
        refined
    }

    pub fn import(&self, spans: impl IntoIterator<Item = Emitted>) {
        self.send(request(spans).encode_to_vec(), Encoding::Protobuf);
    }

    /// Stores the body of one OTLP request, and refines it.
    pub fn send(&self, body: Vec<u8>, encoding: Encoding) {
        self.runtime.block_on(async {
            let collector = Collector::start(&self.project, &Settings::default()).await.unwrap();
            collector
                .store(collector.decoder().decode(body.into(), encoding).unwrap())
                .await
                .unwrap();
            Refiner::new(self.project.clone(), Timestamp::now).drain(|_| {}).await.unwrap();
        });
    }

    /// The stored reports of tool calls that a server handled, by time and then by tool.
    fn reports(&self) -> Vec<Call> {
        let mut rows = self.runtime.block_on(async {
            let tables = read_committed(&self.project).await.unwrap();
            let mut rows = Vec::new();
            for file in tables.files(Table::Calls) {
                rows.extend(tables.read::<Call>(file, None).await.unwrap());
            }
            rows
        });
        rows.retain(|row| {
            row.kind == CallKind::Call
                && row.vantage == Vantage::Server
                && row.twin != Some(Twin::Lead)
        });
        rows.sort_by_key(|row| (row.time, row.tool.clone()));
        rows
    }

    /// The calls that figures count, as JSON objects without their null fields.
    pub fn counted(&self) -> Vec<Value> {
        let mut writer = ArrayWriter::new(Vec::new());
        let reports = self.reports();
        writer
            .write(
                &Call::to_batch(&Vec::from_iter(reports.iter().filter(|row| !row.set_aside)))
                    .unwrap(),
            )
            .unwrap();
        writer.finish().unwrap();
        serde_json::from_slice(&writer.into_inner()).unwrap()
    }

    /// These columns of each counted call. `attributes/NAME` is one attribute.
    pub fn calls<const N: usize>(&self, columns: [&str; N]) -> Value {
        let values = |call: &Value| {
            Value::from_iter(columns.map(|column| call.pointer(&format!("/{column}")).cloned()))
        };
        self.counted().iter().map(values).collect()
    }

    /// The numbers of calls, of errors and of duplicate reports.
    pub fn counts(&self) -> Value {
        let calls = self.counted();
        let errors = calls.iter().filter(|call| call["status"] != "ok").count();
        json!([calls.len(), errors, self.reports().len() - calls.len()])
    }
}

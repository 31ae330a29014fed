//! The log's part of the suite that runs on every backend.

use uptake_schemas::ProjectId;

use super::*;
use crate::layout::Layout;
use crate::suite::{Objects, on_every_backend};

impl State for Vec<u64> {
    type Change = u64;

    fn apply(&mut self, change: u64) {
        self.push(change);
    }
}

fn open(objects: &Objects) -> Log<Vec<u64>> {
    Log::new(objects.clone(), Layout::new(&ProjectId::default()).catalog_log())
}

async fn append(log: &Log<Vec<u64>>, values: impl Iterator<Item = u64>) {
    for value in values {
        while let Err(error) = log.commit(&log.head().await.unwrap(), value).await {
            assert!(matches!(error, StoreError::Conflict), "{error}");
        }
    }
}

async fn racing_writers_each_commit_once(objects: Objects) {
    let (first, second) = (open(&objects), open(&objects));
    tokio::join!(append(&first, 0..20), append(&second, 20..40));
    let mut values = Vec::clone(&open(&objects).head().await.unwrap().state);
    values.sort_unstable();
    assert_eq!(values, Vec::from_iter(0..40));
}

async fn a_stalled_writer_cannot_reuse_a_deleted_number(objects: Objects) {
    let (stalled, reader) = (open(&objects), open(&objects));
    append(&stalled, 0..1).await;
    let stale = stalled.head().await.unwrap();
    reader.head().await.unwrap();
    let total = 2 * CHECKPOINT_EVERY + 3;
    append(&open(&objects), 1..total).await;
    assert!(objects.head(&stalled.layout.entry(2)).await.is_err(), "entry 2 was deleted");

    assert!(matches!(stalled.commit(&stale, 999).await, Err(StoreError::CommitUnknown)));
    for log in [stalled, reader, open(&objects)] {
        assert_eq!(*log.head().await.unwrap().state, Vec::from_iter(0..total));
    }
}

async fn a_missing_entry_is_an_error_not_a_shorter_log(objects: Objects) {
    let log = open(&objects);
    append(&log, 0..3).await;
    objects.delete(&log.layout.entry(2)).await.unwrap();
    assert!(matches!(open(&objects).head().await, Err(StoreError::Damaged { .. })));
}

async fn a_newer_format_is_refused(objects: Objects) {
    let log = open(&objects);
    let entry = serde_json::json!({"format": FORMAT_VERSION + 1});
    objects
        .put_opts(&log.layout.entry(1), entry.to_string().into(), PutMode::Create.into())
        .await
        .unwrap();
    assert!(matches!(log.head().await, Err(StoreError::TooNew(_))));
}

async fn a_shared_read_holds_every_commit_that_had_returned(objects: Objects) {
    let (writer, reader) = (open(&objects), open(&objects));
    let write_and_read = async |values: std::ops::Range<u64>| {
        for value in values {
            append(&writer, value..value + 1).await;
            assert!(reader.head().await.unwrap().state.contains(&value));
        }
    };
    let keep_reading = async {
        for _ in 0..60 {
            reader.head().await.unwrap();
        }
    };
    tokio::join!(write_and_read(0..10), write_and_read(10..20), keep_reading);
}

on_every_backend!(
    racing_writers_each_commit_once,
    a_stalled_writer_cannot_reuse_a_deleted_number,
    a_missing_entry_is_an_error_not_a_shorter_log,
    a_newer_format_is_refused,
    a_shared_read_holds_every_commit_that_had_returned
);

//! Data that earlier releases stored. An archive is never made anew: a later format adds its own.

use serde_json::{Value, json};

use crate::harness::{Folder, wait_until};
use crate::minio::Minio;
use crate::spans::*;

const FORMAT_1: &[u8] = include_bytes!("../data/format-1.tar.zst");
/// The first release stored these calls by its own rules: it set 20 of them aside for one through the
/// tap, and took `error.type=none` for an error.
const MISCOUNTED: &[u8] = include_bytes!("../data/format-1-miscounted.tar.zst");
const FORMAT_2: &[u8] = include_bytes!("../data/format-2.tar.zst");

fn unpack(archive: &[u8]) -> Folder {
    let folder = Folder::new();
    tar::Archive::new(zstd::Decoder::new(archive).unwrap()).unpack(folder.path()).unwrap();
    folder
}

/// Each archive has a sealed call, an erasure, a token, a saved run and an unrefined span.
fn assert_is_whole(folder: &Folder, unpacked: &Folder) {
    let expected: Value =
        std::fs::read_to_string(unpacked.path().join("expected.json")).unwrap().parse().unwrap();
    for upkeep in [&["verify"][..], &["rebuild"], &["verify"]] {
        folder.succeed(upkeep);
        for (query, rows) in expected["sql"].as_object().unwrap() {
            assert_eq!(folder.sql(query), *rows, "{query}");
        }
    }
    assert!(folder.succeed(&["token", "list"]).stdout.contains("ingest"));
    assert!(folder.succeed(&["correlate", "--saved", "run"]).stdout.contains("Matched"));
    folder.import([call("get").at("2026-12-20T12:00:00Z").with("user.id", "erased-user-1")]);
    assert_eq!(
        folder.sql("SELECT count(*) FROM calls WHERE user_id = 'erased-user-1'"),
        json!([[0]])
    );
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let folder = unpack(FORMAT_1);
    assert_is_whole(&folder, &folder);
}

#[test]
#[ignore = "needs MinIO"]
fn a_store_of_format_1_opens_whole_in_a_bucket() {
    let (minio, unpacked) = (Minio::start(), unpack(FORMAT_1));
    let bucket = Folder::in_bucket(&minio, "old");
    // A restore copies the files as they are.
    bucket.succeed(&["restore", unpacked.path().join("uptake-data").to_str().unwrap()]);
    assert_is_whole(&bucket, &unpacked);
}

#[test]
fn a_store_of_format_2_opens_whole() {
    let folder = unpack(FORMAT_2);
    assert_is_whole(&folder, &folder);
}

#[test]
fn history_that_the_first_rules_miscounted_is_corrected() {
    let folder = unpack(MISCOUNTED);
    let before = folder.files();
    let counts = "SELECT count(*), count(error_type) FROM calls";
    assert_eq!(folder.sql(counts), json!([[21, 1]]));
    assert_eq!(folder.files(), before, "a query writes nothing");

    let server = folder.serve();
    wait_until("serve has rebuilt the calls", || {
        server.page("/api/v1/projects/default/pages/overview?days=all").contains("\"calls\":21")
    });
    assert_eq!(folder.sql(counts), json!([[21, 1]]));
}

//! What was acknowledged survives `kill -9`.

use std::collections::BTreeSet;
use std::sync::Mutex;

use prost::Message;
use uptake_simulate::request;

use crate::harness::{Folder, PROTOBUF, client, wait_until, wait_until_refined};
use crate::spans::*;

const BATCH: usize = 20;

/// Sends numbered batches until the server is gone.
fn send_until_refused(url: &str, sender: &str, acknowledged: &Mutex<BTreeSet<String>>) {
    let client = client();
    for number in 0.. {
        let name = format!("{sender}-{number}");
        let post = client.post(format!("{url}/v1/traces")).header("content-type", PROTOBUF);
        let body = request(times(BATCH, |_| call(&name))).encode_to_vec();
        let Ok(response) = post.body(body).send() else { return };
        assert_eq!(response.status(), 200);
        acknowledged.lock().unwrap().insert(name);
    }
}

#[test]
fn after_a_kill_under_load_every_acknowledged_span_is_there_once() {
    let (folder, acknowledged) = (Folder::new(), Mutex::new(BTreeSet::new()));
    let commits = || folder.files().iter().filter(|it| it.iter().any(|it| it == "catalog")).count();
    for round in 0..4_u64 {
        let server = folder.serve();
        let (url, before) = (server.http.clone(), commits());
        std::thread::scope(|scope| {
            for sender in 0..3 {
                let (url, acknowledged) = (&url, &acknowledged);
                scope.spawn(move || {
                    send_until_refused(url, &format!("{round}-{sender}"), acknowledged)
                });
            }
            // Each round dies at another point of the refine job's cycle.
            wait_until("a pass has committed", || commits() > before);
            std::thread::sleep(std::time::Duration::from_millis(170 * round));
            drop(server);
        });
    }

    let acknowledged = acknowledged.into_inner().unwrap();
    let assert_whole = || {
        for query in [
            "SELECT tool, count(*), count(DISTINCT span_id) FROM calls GROUP BY 1",
            "SELECT substr(name, 12), count(*), count(DISTINCT span_id) FROM spans GROUP BY 1",
        ] {
            let rows: Vec<(String, usize, usize)> =
                serde_json::from_value(folder.sql(query)).unwrap();
            assert!(rows.iter().all(|(_, rows, distinct)| [*rows, *distinct] == [BATCH; 2]));
            assert!(acknowledged.is_subset(&rows.into_iter().map(|(name, ..)| name).collect()));
        }
    };
    assert!(acknowledged.len() >= 4);
    assert_whole();
    let _server = folder.serve();
    wait_until_refined(&folder);
    assert_whole();
}

//! What was acknowledged survives `kill -9`, SIGTERM and a full disk. `UPTAKE_SEEDS=200` kills more often.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use prost::Message;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use uptake_simulate::request;

use crate::arrival_order::seeds;
use crate::harness::{Folder, PROTOBUF, Server, client, wait_until, wait_until_refined};
use crate::spans::*;

const BATCH: usize = 20;
const SENDERS: usize = 3;
const KILLS_OF_A_STORE: u64 = 20;

type Acknowledged = Mutex<BTreeSet<String>>;

/// Sends numbered batches, each twice, until one is not taken. Returns the status of that one.
fn send_until_refused(url: &str, sender: &str, acknowledged: &Acknowledged) -> Option<u16> {
    let client = client();
    for number in 0.. {
        let name = format!("{sender}-{number}");
        let body = request(times(BATCH, |_| call(&name))).encode_to_vec();
        for _ in 0..2 {
            let post = client.post(format!("{url}/v1/traces")).header("content-type", PROTOBUF);
            match post.body(body.clone()).send().ok()?.status().as_u16() {
                200 => acknowledged.lock().unwrap().insert(name.clone()),
                status => return Some(status),
            };
        }
    }
    None
}

fn under_load(server: Server, round: u64, acknowledged: &Acknowledged, end: impl FnOnce(Server)) {
    let url = &server.http.clone();
    std::thread::scope(|scope| {
        for sender in 0..SENDERS {
            scope.spawn(move || {
                assert_eq!(
                    send_until_refused(url, &format!("{round}-{sender}"), acknowledged),
                    None
                )
            });
        }
        end(server);
    });
}

#[track_caller]
fn assert_whole(folder: &Folder, acknowledged: &Acknowledged) {
    for query in [
        "SELECT tool, count(*), count(DISTINCT span_id) FROM calls GROUP BY 1",
        "SELECT substr(name, 12), count(*), count(DISTINCT span_id) FROM spans GROUP BY 1",
    ] {
        let rows: Vec<(String, usize, usize)> = serde_json::from_value(folder.sql(query)).unwrap();
        assert!(rows.iter().all(|(_, rows, distinct)| [*rows, *distinct] == [BATCH; 2]));
        assert!(
            acknowledged
                .lock()
                .unwrap()
                .is_subset(&rows.into_iter().map(|(name, ..)| name).collect())
        );
    }
    folder.succeed(&["verify"]);
}

#[test]
fn after_a_kill_under_load_every_acknowledged_span_is_there_once() {
    let kills = seeds(4).end;
    for first in (0..kills).step_by(KILLS_OF_A_STORE as usize) {
        let (folder, acknowledged) = (Folder::new(), Acknowledged::default());
        for round in first..kills.min(first + KILLS_OF_A_STORE) {
            let before = acknowledged.lock().unwrap().len();
            under_load(folder.serve(), round, &acknowledged, |_killed| {
                wait_until("a batch is taken", || acknowledged.lock().unwrap().len() > before);
                std::thread::sleep(Duration::from_millis(
                    ChaCha8Rng::seed_from_u64(round).random_range(0..1500),
                ));
            });
            assert_whole(&folder, &acknowledged);
        }
        let calls = || {
            folder.sql(
                "SELECT time, tool, status, trace_id, span_id, reports FROM calls ORDER BY span_id",
            )
        };
        let before = calls();
        folder.succeed(&["rebuild"]);
        assert_eq!(calls(), before);
    }
}

#[test]
fn sigterm_answers_the_request_under_way_and_exits_cleanly() {
    use std::io::{Read, Write};
    let (folder, acknowledged) = (Folder::new(), Acknowledged::default());
    under_load(folder.serve(), 0, &acknowledged, |mut server| {
        let (address, body) = (
            server.http.replace("http://", ""),
            request(times(BATCH, |_| call("slow"))).encode_to_vec(),
        );
        let mut slow = std::net::TcpStream::connect(&address).unwrap();
        let head = format!(
            "POST /v1/traces HTTP/1.1\r\nhost: {address}\r\ncontent-type: {PROTOBUF}\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        slow.write_all(head.as_bytes()).and_then(|()| slow.read_exact(&mut [0; 25])).unwrap();
        std::thread::scope(|scope| {
            let exit = scope.spawn(|| server.process.terminate());
            wait_until("it takes no new connection", || {
                std::net::TcpStream::connect(&address).is_err()
            });
            let mut reply = String::new();
            slow.write_all(&body).and_then(|()| slow.read_to_string(&mut reply)).unwrap();
            assert!(reply.starts_with("HTTP/1.1 200") && exit.join().unwrap().success(), "{reply}");
        });
        acknowledged.lock().unwrap().insert("slow".into());
    });
    assert_whole(&folder, &acknowledged);
}

/// `break_disk` makes writes fail, and what it returns mends that.
fn refuses_and_recovers<Mend: FnOnce()>(folder: &Folder, break_disk: impl FnOnce() -> Mend) {
    let (server, acknowledged) = (folder.serve(), Acknowledged::default());
    let send = |name: &str| {
        server.post(PROTOBUF, request(times(BATCH, |_| call(name))).encode_to_vec()).status()
    };
    assert_eq!(send("before"), 200);
    let repair = break_disk();
    assert_eq!(send_until_refused(&server.http, "during", &acknowledged), Some(503));
    assert!(server.page("/").contains("Uptake"));
    repair();
    assert_eq!(send("after"), 200);
    acknowledged.lock().unwrap().extend(["before".into(), "after".into()]);
    wait_until_refined(folder);
    assert_whole(folder, &acknowledged);
}

#[test]
fn a_disk_that_takes_no_write_answers_503_and_recovers_by_itself() {
    let folder = Folder::new();
    let staging = folder.path().join("uptake-data/staging");
    refuses_and_recovers(&folder, || {
        wait_until("a file is in the way", || {
            std::fs::remove_dir(&staging).and_then(|()| std::fs::write(&staging, "")).is_ok()
        });
        || std::fs::remove_file(&staging).unwrap()
    });
}

#[test]
#[ignore = "needs the right to mount"]
fn a_full_disk_answers_503_and_recovers_by_itself() {
    let folder = Folder::new();
    let data = folder.path().join("uptake-data");
    std::fs::create_dir(&data).unwrap();
    assert!(
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"])
            .arg(&data)
            .status()
            .unwrap()
            .success()
    );
    let outcome = std::panic::catch_unwind(|| {
        refuses_and_recovers(&folder, || {
            folder.write("uptake-data/filler", vec![1; 7 << 20]);
            || std::fs::remove_file(data.join("filler")).unwrap()
        });
    });
    assert!(Command::new("umount").arg(&data).status().unwrap().success() && outcome.is_ok());
}

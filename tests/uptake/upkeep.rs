//! Damage, backups and retention.

use std::path::PathBuf;

use chrono::{Days, Utc};
use prost::Message;
use serde_json::{Value, json};
use uptake_schemas::{PackedSpans, Span, SpanId, Table, Timestamp};
use uptake_simulate::{Emitted, request};
use uptake_store::{Project, QuarantinedFile, Transaction};

use crate::harness::{Folder, PROTOBUF, finish, wait_until, wait_until_refined};
use crate::peers::command;
use crate::spans::*;

const FIRST_DAY: [&str; 2] = ["--to", "2026-03-03"];
const LATER: [&str; 2] = ["--from", "2026-03-04"];

/// Two calls on one day, and one three days later.
fn folder() -> Folder {
    Folder::with([call("get"), call("get"), call("get").later(3 * DAY)])
}

impl Folder {
    fn file_in(&self, parts: &str) -> PathBuf {
        self.files().into_iter().find(|it| it.to_str().unwrap().contains(parts)).unwrap()
    }

    #[track_caller]
    fn calls(&self, arguments: &[&str]) -> Value {
        self.metrics(arguments)["totals"]["calls"].clone()
    }

    #[track_caller]
    fn assert_fault(&self, file: &std::path::Path) {
        let outcome = self.run(&["verify"]);
        assert!(outcome.code == 1 && outcome.stdout.contains(name(file)), "{outcome:?}");
    }
}

fn name(file: &std::path::Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

/// Returns what it held.
fn flip_a_bit(file: &std::path::Path) -> Vec<u8> {
    let whole = std::fs::read(file).unwrap();
    let mut bytes = whole.clone();
    bytes[whole.len() / 2] ^= 1;
    std::fs::write(file, bytes).unwrap();
    whole
}

#[test]
fn damaged_calls_are_named_never_counted_short_and_rebuilt() {
    let folder = folder();
    let (server, file) = (folder.serve(), folder.file_in("calls/2026-03-02"));
    let asked = || server.page("/api/v1/projects/default/metrics");
    assert!(asked().contains("\"calls\":3"));
    flip_a_bit(&file);
    assert!(asked().contains(name(&file)), "{}", asked());
    wait_until("it is quarantined", || {
        server.page("/metrics").contains("damaged_files{project=\"default\"} 1")
    });
    folder.run(&["metrics"]).assert_error(name(&file));
    folder.run(&["backup", "copy"]).assert_error(name(&file));
    assert!(!folder.path().join("copy").exists());
    assert_eq!(folder.calls(&LATER), 1);
    folder.assert_fault(&file);
    folder.succeed(&["verify", "--repair"]);
    assert_eq!(folder.calls(&[]), 3);
}

#[test]
fn damaged_spans_are_set_aside_until_they_are_restored_or_given_up() {
    for is_restored in [true, false] {
        let folder = folder();
        let file = folder.file_in("spans/2026-03-02");
        let whole = flip_a_bit(&file);
        folder.import([call("get"), call("get").later(3 * DAY)]);
        assert_eq!(folder.calls(&LATER), 2);
        for query in [
            &["metrics"][..],
            &["gates", "--as-of", "2026-03-06"],
            &["sql", "SELECT count(*) FROM spans"],
            &["erase", "--user", "u1"],
            &["rebuild"],
        ] {
            folder.run(query).assert_error(name(&file));
        }
        assert_eq!(folder.run(&["verify", "--repair"]).code, 1);
        if is_restored {
            std::fs::write(&file, whole).unwrap();
            folder.assert_fault(&file);
            folder.succeed(&["verify", "--repair"]);
        } else {
            let said = folder.succeed(&["verify", "--accept-loss"]).stdout;
            assert!(said.contains("gave up on 2 rows of spans from 2026-03-0"), "{said}");
        }
        assert_eq!(folder.calls(&FIRST_DAY), if is_restored { 3 } else { 1 });
        assert_eq!(
            folder.sql("SELECT count(*) FROM spans"),
            json!([[if is_restored { 5 } else { 3 }]])
        );
    }
}

#[test]
fn one_bad_inbox_file_stalls_no_other() {
    let folder = folder();
    let inbox = folder.path().join("uptake-data/projects/default/inbox");
    let file = inbox.join(format!("0_7_{0}_{0}.00000001.spans", nanos(NOON)));
    std::fs::write(&file, "no spans").unwrap();
    let check = |later| {
        folder.run(&["metrics"]).assert_error(name(&file));
        assert_eq!(folder.calls(&LATER), later);
    };
    check(1);
    let server = folder.serve();
    server.send([call("get").later(3 * DAY)]);
    wait_until("the rest is refined", || inbox.read_dir().unwrap().count() == 1);
    check(2);
    assert!(server.page("/metrics").contains("uptake_damaged_files{project=\"default\"} 1"));
    folder.succeed(&["verify", "--accept-loss"]);
    wait_until_refined(&folder);
    assert_eq!(folder.calls(&[]), 4);
}

#[test]
fn a_file_that_crashed_a_pass_is_tried_again_or_given_up() {
    for (flag, calls) in [("--repair", 4), ("--accept-loss", 3)] {
        let folder = folder();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let project =
                Project::on_disk(&folder.path().join("uptake-data"), &Default::default()).unwrap();
            let mut transaction = Transaction::begin(&project).await.unwrap();
            let file = transaction.files(Table::Spans).next_back().unwrap();
            let span = transaction.read::<Span>(file, None).await.unwrap().remove(0);
            let spans = PackedSpans::new([Span { span_id: SpanId([7; 8]), ..span }]);
            project.inbox().put(spans).await.unwrap();
            let name = project.inbox().list().await.unwrap().remove(0).name;
            assert!(
                transaction
                    .quarantine(project.inbox().path(&name).as_ref(), QuarantinedFile::CRASHED)
            );
            transaction.commit(Timestamp::now()).await.unwrap();
        });
        assert!(folder.run(&["verify"]).stdout.contains("refining it crashed"));
        folder.succeed(&["verify", flag]);
        assert_eq!(folder.calls(&[]), calls);
    }
}

#[test]
fn a_changed_log_entry_is_refused_and_leftovers_are_no_fault() {
    let folder = folder();
    folder.write(
        "uptake-data/projects/default/tables/calls/2026-03-02/left.00000001.parquet",
        "half",
    );
    folder.write("uptake-data/staging/.tmp1", "half");
    assert!(folder.succeed(&["verify"]).stdout.contains("4 sound files"));
    let entry = folder.file_in("catalog/entries");
    let text = std::fs::read_to_string(&entry).unwrap();
    std::fs::write(&entry, text.replace("\"rows\":2", "\"rows\":3")).unwrap();
    folder.assert_fault(&entry);
    std::fs::write(&entry, text.replace("\"format\":2", "\"format\":3")).unwrap();
    for command in ["metrics", "verify", "rebuild"] {
        folder.run(&[command]).assert_error("newer Uptake (format version 3");
    }
}

#[test]
fn lost_spans_that_are_sent_again_count_once() {
    let folder = folder();
    std::fs::remove_file(folder.file_in("spans/2026-03-02")).unwrap();
    folder.succeed(&["verify", "--accept-loss"]);
    folder.succeed(&["import", "spans.pb"]);
    assert_eq!(folder.calls(&[]), 3);
}

#[test]
fn a_lost_log_is_no_empty_store() {
    let folder = folder();
    std::fs::remove_dir_all(folder.path().join("uptake-data/projects/default/catalog")).unwrap();
    for command in [&["metrics"][..], &["import", "spans.pb"], &["backup", "copy"]] {
        folder.run(command).assert_error("catalog/entries is damaged");
    }
    assert_eq!(folder.run(&["verify"]).code, 1);
}

#[test]
fn a_backup_made_while_serving_restores_all_that_was_acknowledged() {
    let folder = Folder::new();
    let server = folder.serve();
    folder.plan("");
    folder.succeed(&["plan", "push"]);
    let token = crate::hosted::token(&folder, "other", "read");
    let sent = std::sync::atomic::AtomicU64::new(0);
    let count = || sent.load(std::sync::atomic::Ordering::SeqCst);
    let promised = std::thread::scope(|scope| {
        let backing_up = scope.spawn(|| {
            wait_until("a pass has committed", || {
                folder.files().iter().any(|it| it.iter().any(|it| it == "catalog")) && count() > 0
            });
            let promised = count();
            folder.succeed(&["backup", "copy"]);
            promised
        });
        while !backing_up.is_finished() {
            server.send(times(10, |_| call("get")));
            sent.fetch_add(10, std::sync::atomic::Ordering::SeqCst);
        }
        backing_up.join().unwrap()
    });

    let restored = Folder::new();
    std::fs::rename(folder.path().join("copy"), restored.path().join("uptake-data")).unwrap();
    restored.succeed(&["verify"]);
    let calls = restored.calls(&[]).as_u64().unwrap();
    assert!(
        (promised..=count()).contains(&calls) && calls.is_multiple_of(10),
        "{calls} of {promised}"
    );
    let server = restored.serve();
    server.send([call("get")]);
    wait_until_refined(&restored);
    assert_eq!(restored.calls(&[]), calls + 1);
    assert!(server.page("/api/v1/projects/default/plan").contains("acme-mcp"));
    assert_eq!(
        server
            .client
            .get(format!("{}/api/v1/projects/other/metrics", server.web))
            .bearer_auth(token)
            .send()
            .unwrap()
            .status(),
        200
    );
}

fn days_ago(span: Emitted, days: u64, clock: &str) -> Emitted {
    span.at(&format!("{}T{clock}Z", Utc::now().date_naive() - Days::new(days)))
}

#[test]
fn calls_outlast_their_spans_and_no_rebuild_takes_them() {
    let in_session = |span: Emitted| span.with("mcp.session.id", "s");
    let parent = days_ago(span("POST").with("user.id", "u1"), 11, "23:59:59");
    let old = days_ago(call("old"), 40, "12:00:00");
    let folder = Folder::with([
        old.clone(),
        days_ago(call("middle"), 20, "12:00:00"),
        days_ago(in_session(initialize("zed")), 15, "12:00:00"),
        days_ago(in_session(call("edge")).under(&parent), 10, "00:00:01"),
        parent,
        days_ago(call("new"), 1, "12:00:00"),
    ]);
    let calls = || folder.sql("SELECT tool, user_id, client_name FROM calls ORDER BY time");
    let all = calls();
    assert_eq!(all[2], json!(["edge", "u1", "zed"]));
    assert!(folder.succeed(&["retention"]).stdout.contains("spans for ever, and calls for ever"));

    folder.succeed(&["retention", "--spans", "10"]);
    assert_eq!(folder.sql("SELECT count(*) FROM spans"), json!([[3]]));
    assert_eq!(folder.files().iter().filter(|it| it.iter().any(|it| it == "spans")).count(), 3);
    let server = folder.serve();
    let reply = server
        .post(PROTOBUF, request([old, days_ago(call("late"), 12, "12:00:00")]).encode_to_vec());
    assert!(reply.text().unwrap().contains("has expired"));
    for row in folder.sql("SELECT trace_id, tool FROM calls").as_array().unwrap() {
        let trace = server.view("trace", &format!("trace={}", row[0].as_str().unwrap()));
        assert_eq!(trace["tables"]["calls"]["rows"][0]["tool"], row[1]);
    }
    for _ in 0..2 {
        assert_eq!(calls(), all);
        folder.succeed(&["rebuild"]);
    }

    folder.run(&["retention", "--calls", "5"]).assert_error("longer than calls");
    folder.succeed(&["retention", "--calls", "25"]);
    assert_eq!(calls().as_array().unwrap()[..], all.as_array().unwrap()[1..]);
    let kept = folder.succeed(&["retention", "--spans", "forever"]).stdout;
    assert!(kept.contains("spans for 25 days, and calls for 25 days"));
    assert!(folder.metrics(&[])["notes"][0].as_str().unwrap().contains("have expired"));
    folder.succeed(&["retention", "--calls", "forever"]);
    assert_eq!(calls().as_array().unwrap()[..], all.as_array().unwrap()[1..]);
    assert!(folder.succeed(&["metrics"]).stderr.contains("have expired"));
    folder.run(&["gates"]).assert_error("have expired");
    folder.succeed(&["verify"]);
}

#[test]
#[ignore = "needs DuckDB"]
fn duckdb_counts_the_same_in_an_export() {
    let folder = Folder::new();
    folder.succeed(&[
        "import",
        crate::captures::unpack("stacked-fastmcp3-logfire-http", &folder).to_str().unwrap(),
    ]);
    folder.import([call("get").failed("no")]);
    folder.succeed(&["export", "out"]);
    for query in [
        "SELECT tool, status, count(*) FROM calls GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT count(*) FROM requests",
        "SELECT count(*), count(DISTINCT trace_id) FROM spans",
    ] {
        let views = ["calls", "requests", "spans"]
            .map(|it| format!("CREATE VIEW {it} AS FROM read_parquet('out/{it}/*/*.parquet');"))
            .concat();
        let script =
            "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
        let words = ["python3", "-c", script, &(views + query)].map(String::from);
        assert_eq!(finish(command(&words).current_dir(folder.path())).json(), folder.sql(query));
    }
}

#[test]
fn a_stopped_backup_leaves_no_copy_behind() {
    let folder = folder();
    // Reading a pipe waits for its writer, which holds the backup in the middle of its work.
    let file = folder.file_in("tables/spans/");
    let content = std::fs::read(&file).unwrap();
    std::fs::remove_file(&file).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&file).status().unwrap().success());
    let copies = || {
        let entries = folder.path().join("backups").read_dir().into_iter().flatten();
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()))
    };
    let begin = || {
        let backup =
            crate::harness::Process::spawn(&mut folder.command(&["backup", "backups/monday"]));
        let has_files =
            || walkdir::WalkDir::new(folder.path().join("backups")).into_iter().count() > 4;
        wait_until("the copy has begun", has_files);
        backup
    };

    let mut backup = begin();
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&backup.0),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    drop(std::fs::File::options().write(true).open(&file).unwrap());
    assert_eq!((backup.0.wait().unwrap().code(), copies()), (Some(2), vec![]));

    drop(begin());
    assert!(copies()[0].starts_with("uptake-unfinished-"));
    std::fs::remove_file(&file).unwrap();
    std::fs::write(&file, content).unwrap();
    folder.write("backups/.unfinishedAb12Cd/projects/left.parquet", "");
    let said = folder.succeed(&["backup", "backups/tuesday"]).stderr;
    assert_eq!((said.matches("an unfinished copy").count(), copies()), (2, vec!["tuesday".into()]));
}

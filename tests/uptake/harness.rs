//! Running the binary.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use prost::Message;
use reqwest::blocking::{Client, RequestBuilder, Response};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use uptake_simulate::{Emitted, request};

use crate::minio::{BUCKET, Minio};

pub const PROTOBUF: &str = "application/x-protobuf";
pub const JSON: &str = "application/json";

/// A working directory, and so a data directory and a place for a plan.
pub struct Folder {
    directory: tempfile::TempDir,
    /// For every command that runs in it.
    pub variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn assert_error(&self, words: &str) {
        assert!(self.code == 2 && self.stderr.contains(words), "wanted `{words}`: {self:?}");
    }
}

impl Folder {
    pub fn new() -> Self {
        Self { directory: tempfile::tempdir().unwrap(), variables: Vec::new() }
    }

    pub fn in_bucket(minio: &Minio, prefix: &str) -> Self {
        let mut variables = minio.variables();
        variables.push(("UPTAKE_DATA".into(), format!("s3://{BUCKET}/{prefix}")));
        Self { variables, ..Self::new() }
    }

    pub fn with(spans: impl IntoIterator<Item = Emitted>) -> Self {
        let folder = Self::new();
        folder.import(spans);
        folder
    }

    /// Each batch gets a refine pass of its own.
    pub fn in_turn(batches: impl IntoIterator<Item = Vec<Emitted>>) -> Self {
        let folder = Self::new();
        batches.into_iter().for_each(|batch| folder.import(batch));
        folder
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// A stage-1 plan for the server `acme-mcp`, with these lines added.
    pub fn plan(&self, lines: &str) {
        self.write("rollout.toml", format!("server = 'acme-mcp'\nstage = 1\n{lines}"));
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_uptake"));
        // A developer's own data or account must never be reached.
        let is_theirs = |name: &str| {
            name.starts_with("AWS_") || ["UPTAKE_DATA", "UPTAKE_CONFIG"].contains(&name)
        };
        for (name, _) in std::env::vars_os().filter(|it| is_theirs(&it.0.to_string_lossy())) {
            command.env_remove(name);
        }
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.args(arguments).envs(self.variables.clone()).current_dir(self.path());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        finish(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn succeed(&self, arguments: &[&str]) -> Outcome {
        let outcome = self.run(arguments);
        assert_eq!(outcome.code, 0, "{arguments:?}: {outcome:?}");
        outcome
    }

    #[track_caller]
    pub fn import(&self, spans: impl IntoIterator<Item = Emitted>) {
        self.write("spans.pb", request(spans).encode_to_vec());
        self.succeed(&["import", "spans.pb"]);
    }

    #[track_caller]
    pub fn metrics(&self, arguments: &[&str]) -> Value {
        self.succeed(&[&["metrics", "--format", "json"], arguments].concat()).json()
    }

    /// The rows, each as the list of its values.
    #[track_caller]
    pub fn sql(&self, query: &str) -> Value {
        let rows = self.succeed(&["sql", "--format", "json", query]).json();
        let values = |row: &Value| Value::from_iter(row.as_object().unwrap().values().cloned());
        rows.as_array().unwrap().iter().map(values).collect()
    }

    pub fn serve(&self) -> Server {
        self.start(&["serve"])
    }

    pub fn start(&self, arguments: &[&str]) -> Server {
        Server::start(&mut self.command(arguments))
    }

    /// The arguments name all three ports.
    pub fn start_on(&self, arguments: &[&str]) -> Server {
        Server::spawn(&mut self.command(arguments))
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path().join("uptake-data")).sort_by_file_name();
        let files = entries.into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.map(walkdir::DirEntry::into_path).collect()
    }
}

pub fn finish(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Outcome { code: output.status.code().unwrap_or(-1), stdout, stderr }
}

pub fn client() -> Client {
    Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([])
        .build()
        .unwrap()
}

/// A child that is killed, with no chance to tidy up, when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Sends SIGTERM, and waits for the exit.
    pub fn terminate(&mut self) -> std::process::ExitStatus {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        self.0.wait().unwrap()
    }

    /// The last word of the lines that start so on stderr, where a server says what port it got.
    pub fn announced<const N: usize>(&mut self, labels: [&str; N]) -> [String; N] {
        let mut lines = BufReader::new(self.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let words = labels.map(|label| {
            let line = lines.by_ref().inspect(|line| eprintln!("{line}"));
            let line = line.into_iter().find(|line| line.starts_with(label));
            line.expect("the process ended early").split(' ').next_back().unwrap().to_owned()
        });
        std::thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
        words
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Server {
    pub process: Process,
    pub grpc: String,
    pub http: String,
    pub web: String,
    pub client: Client,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command.args(["--otlp-grpc", ":0", "--otlp-http", ":0", "--web", ":0"]))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        let urls = process.announced(["OTLP/gRPC", "OTLP/HTTP", "Dashboard"]);
        Self::at(process, urls)
    }

    pub fn at(process: Process, [grpc, http, web]: [String; 3]) -> Self {
        Self { process, grpc, http, web, client: client() }
    }

    pub fn export(&self, content_type: &str, body: impl Into<Vec<u8>>) -> RequestBuilder {
        let post = self.client.post(format!("{}/v1/traces", self.http));
        post.header("content-type", content_type).body(body.into())
    }

    pub fn post(&self, content_type: &str, body: impl Into<Vec<u8>>) -> Response {
        self.export(content_type, body).send().unwrap()
    }

    #[track_caller]
    pub fn send(&self, spans: impl IntoIterator<Item = Emitted>) {
        let response = self.post(PROTOBUF, request(spans).encode_to_vec());
        assert_eq!(response.status(), 200);
        assert!(response.bytes().unwrap().is_empty(), "a full success has no partial_success");
    }

    /// What a page shows, from the API.
    #[track_caller]
    pub fn view(&self, page: &str, query: &str) -> Value {
        let text = self.page(&format!("/api/v1/projects/default/pages/{page}?{query}"));
        assert!(text.starts_with("{\"title\""), "{page}?{query}: {text}");
        text.parse().unwrap()
    }

    pub fn page(&self, path: &str) -> String {
        self.client.get(format!("{}{path}", self.web)).send().unwrap().text().unwrap()
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Returns once the refine job has committed all that was acknowledged.
pub fn wait_until_refined(folder: &Folder) {
    let inbox = folder.path().join("uptake-data/projects/default/inbox");
    wait_until("the inbox is empty", || inbox.read_dir().unwrap().next().is_none());
}

/// These fields of each object.
pub fn pick(objects: &Value, fields: &[&str]) -> Value {
    let values = |object: &Value| Value::from_iter(fields.iter().map(|it| object[it].clone()));
    match objects {
        Value::Array(objects) => objects.iter().map(values).collect(),
        object => values(object),
    }
}

/// Sums may differ in their last bits, since they are added in another order.
pub fn rounded(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => {
            format!("{:.9e}", number.as_f64().unwrap()).into()
        }
        Value::Array(items) => items.into_iter().map(rounded).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, it)| (key, rounded(it))).collect(),
        other => other,
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

//! One process of a cluster.

use crate::harness::{Folder, Process, client};

pub const SECRET: &str = "a secret of the tests";

pub struct Node {
    pub process: Process,
    /// Of its role: OTLP/HTTP, the dashboard or the worker's port.
    pub url: String,
    pub web: String,
}

impl Folder {
    /// From now on, a scan of over a few KiB goes to these workers.
    pub fn join(&mut self, workers: &[&str]) {
        let settings = format!(
            "[cluster]\nsecret.env = 'SECRET'\npartition_kib = 1\ntakeover_seconds = 3\nworkers = {workers:?}"
        );
        self.write("cluster.toml", settings);
        let variables = [("SECRET", SECRET), ("UPTAKE_CONFIG", "cluster.toml")];
        self.variables.splice(..0, variables.map(|(name, value)| (name.into(), value.into())));
    }

    pub fn node(&self, role: &str) -> Node {
        let ports = ["--otlp-grpc", ":0", "--otlp-http", ":0", "--worker", ":0", "--web", ":0"];
        let mut process = Process::spawn(self.command(&["serve", "--role", role]).args(ports));
        let [url, web] = match role {
            "collector" => process.announced(["OTLP/HTTP", "Health"]),
            "worker" => process.announced(["Worker", "Health"]),
            _ => {
                let [url] = process.announced([if role == "web" { "Dashboard" } else { "Health" }]);
                [url.clone(), url]
            }
        };
        Node { process, url, web }
    }
}

impl Node {
    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let response = client().get(format!("{}{path}", self.web)).send().unwrap();
        let (status, text) = (response.status(), response.text().unwrap());
        assert_eq!(status, 200, "{path}: {text}");
        text
    }

    /// The sum of the series that start so.
    pub fn metric(&self, name: &str) -> u64 {
        let (text, name) = (self.get("/metrics"), format!("uptake_{name}"));
        let lines = text.lines().filter(|line| line.starts_with(&name));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }
}

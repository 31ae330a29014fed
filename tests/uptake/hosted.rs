//! A server that needs credentials, with two teams on it.

use prost::Message;
use reqwest::blocking::{RequestBuilder, Response};
use uptake_simulate::{Emitted, request};

use crate::harness::{Folder, Outcome, PROTOBUF, Server, finish, wait_until};
use crate::spans::*;

pub struct Hosted {
    pub folder: Folder,
    pub server: Server,
}

pub fn token(folder: &Folder, project: &str, scope: &str) -> String {
    let printed =
        folder.succeed(&["token", "create", "--project", project, "--scope", scope]).stdout;
    assert_eq!(printed.lines().count(), 1);
    printed.trim().to_owned()
}

impl Hosted {
    /// The projects `red` and `blue` each have one call, of `red_tool` and `blue_tool`.
    pub fn new(config: &str) -> Self {
        let folder = Folder::new();
        folder.write("uptake.toml", config);
        let server = folder.start(&["serve", "--require-auth", "--config", "uptake.toml"]);
        let hosted = Self { folder, server };
        for project in ["red", "blue"] {
            hosted.send(&hosted.token(project, "ingest"), [call(&format!("{project}_tool"))]);
            let inbox = hosted.folder.path().join(format!("uptake-data/projects/{project}/inbox"));
            wait_until("a new project is refined", || inbox.read_dir().unwrap().next().is_none());
        }
        hosted
    }

    pub fn token(&self, project: &str, scope: &str) -> String {
        token(&self.folder, project, scope)
    }

    #[track_caller]
    pub fn send(&self, token: &str, spans: impl IntoIterator<Item = Emitted>) {
        let export = self.server.export(PROTOBUF, request(spans).encode_to_vec());
        assert_eq!(export.bearer_auth(token).send().unwrap().status(), 200);
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.server.client.request(method.parse().unwrap(), format!("{}{path}", self.server.web))
    }

    pub fn get(&self, token: &str, path: &str) -> Response {
        self.request("GET", path).bearer_auth(token).send().unwrap()
    }

    pub fn form(&self, path: &str, body: &str) -> RequestBuilder {
        let post = self.request("POST", path).body(body.to_owned());
        post.header("content-type", "application/x-www-form-urlencoded")
    }

    /// The `Set-Cookie` header of a new session.
    pub fn sign_in(&self, token: &str) -> String {
        let response = self.form("/sign-in/token", &format!("token={token}")).send().unwrap();
        let cookies =
            response.headers().get_all("set-cookie").into_iter().map(|it| it.to_str().unwrap());
        cookies.into_iter().find(|it| it.starts_with("uptake_session=")).unwrap().to_owned()
    }

    /// As a `Cookie` header.
    pub fn session(&self, token: &str) -> String {
        self.sign_in(token).split(';').next().unwrap().to_owned()
    }

    /// As a pipeline does: from a folder that has no data.
    pub fn remotely(&self, pipeline: &Folder, token: &str, arguments: &[&str]) -> Outcome {
        finish(
            pipeline
                .command(arguments)
                .args(["--url", &self.server.web])
                .env("UPTAKE_TOKEN", token),
        )
    }
}

pub fn json_of(response: Response) -> serde_json::Value {
    serde_json::from_slice(&response.bytes().unwrap()).unwrap()
}

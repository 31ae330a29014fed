//! A running Uptake, through its API.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use uptake_dashboards::NOTE_HEADER;
use uptake_query::{MAX_QUERY_TIME, PlanSource};
use uptake_schemas::ProjectId;
use uptake_server::{Secret, is_loopback};
use uptake_store::project_of_token;
use url::Url;

use crate::output::{printable, text_of};

pub struct Remote {
    client: reqwest::Client,
    /// The URL of the list of projects.
    projects: Url,
    project: ProjectId,
    token: Option<String>,
}

impl Remote {
    pub fn new(url: &uptake_tap::Uri, project: Option<ProjectId>) -> Result<Self> {
        let token = Secret::of_variable("UPTAKE_TOKEN")?;
        let project = project.or(token.as_deref().and_then(project_of_token)).unwrap_or_default();
        let projects = Url::parse(&url.to_string())?;
        let projects =
            projects.join(&format!("{}/api/v1/projects", projects.path().trim_end_matches('/')))?;
        let mut client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(15))
            .timeout(MAX_QUERY_TIME + Duration::from_secs(15));
        let is_near = projects.host_str().is_some_and(is_loopback);
        if is_near {
            client = client.no_proxy();
        }
        if projects.scheme() == "http" {
            client = client.tls_certs_only([]);
            if token.is_some() && !is_near {
                eprintln!("warning: --url is not https, so the token travels unencrypted");
            }
        }
        Ok(Self { client: client.build()?, projects, project, token })
    }

    /// Sends a request. A plan in a local file is sent along, because a local run would use it.
    pub async fn ask(
        &self,
        name: &str,
        question: &impl Serialize,
        plan: &PlanSource,
    ) -> Result<String> {
        let mut body = serde_json::to_value(question)?;
        if let Some((source, _)) = plan.read_file().await? {
            body["plan"] = serde_json::to_value(source)?;
        }
        self.send(Method::POST, self.in_project(&[name]), Some(body)).await
    }

    pub async fn projects(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_str(&self.send(Method::GET, self.projects.clone(), None).await?)?)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.call(Method::GET, path, None).await
    }

    /// Calls the API at a path inside the project.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<T> {
        let text = self.send(method, self.in_project(path), body).await?;
        serde_json::from_str(&text).context("the answer is not from Uptake; is --url right?")
    }

    fn in_project(&self, path: &[&str]) -> Url {
        let mut url = self.projects.clone();
        url.path_segments_mut().expect("an HTTP URL").push(&self.project.to_string()).extend(path);
        url
    }

    /// Calls the API with the parameters in the URL, so that the body can be a file.
    pub async fn exchange(
        &self,
        method: Method,
        path: &[&str],
        parameters: Map<String, Value>,
        file: Option<Vec<u8>>,
    ) -> Result<String> {
        let mut url = self.in_project(path);
        for (name, value) in &parameters {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            url.query_pairs_mut().extend_pairs(
                values.iter().filter(|it| !it.is_null()).map(|it| (name, text_of(it))),
            );
        }
        self.finish(self.client.request(method, url).body(file.unwrap_or_default())).await
    }

    async fn send(&self, method: Method, url: Url, body: Option<Value>) -> Result<String> {
        let mut request = self.client.request(method, url);
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body.to_string());
        }
        self.finish(request).await
    }

    async fn finish(&self, mut request: reqwest::RequestBuilder) -> Result<String> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.context("cannot reach --url")?;
        for note in response.headers().get_all(NOTE_HEADER) {
            eprintln!("note: {}", printable(&String::from_utf8_lossy(note.as_bytes())));
        }
        let status = response.status();
        let text = response.text().await?;
        if status.is_success() {
            return Ok(text);
        }
        let body: Value = serde_json::from_str(&text).unwrap_or_default();
        match (status.as_u16(), body["error"]["message"].as_str()) {
            (401, Some(_)) if self.token.is_none() => {
                bail!("the server needs a token; set UPTAKE_TOKEN")
            }
            (401, Some(_)) if self.token.as_deref().and_then(project_of_token).is_none() => {
                bail!("UPTAKE_TOKEN is not an Uptake token; those start with uptake_")
            }
            (413 | 502 | 504, None) => bail!("a proxy in front of Uptake answered {status}"),
            (_, Some(message)) => {
                bail!("{}", message.lines().map(printable).collect::<Vec<_>>().join("\n"))
            }
            _ => bail!("the server answered {status}; is --url the address of Uptake's dashboard?"),
        }
    }
}

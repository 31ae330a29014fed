//! The probe's connection to a server over Streamable HTTP.

use std::io::{self, Read};
use std::sync::mpsc::channel;

use hyper::{StatusCode, Uri};
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::Value;

use super::{Link, PATIENCE};
use crate::read::{Body, Message, Piece};

pub(super) struct Http {
    pub client: Client,
    url: String,
    token: Option<String>,
    session: Option<String>,
    protocol_version: Option<String>,
}

pub(super) fn unreachable(error: reqwest::Error) -> io::Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    io::Error::other(causes.last().unwrap_or(&error).to_string())
}

impl Http {
    /// Creates a client that follows only same-origin redirects, so that the token goes nowhere
    /// else.
    pub fn new(url: &Uri, token: Option<String>) -> io::Result<Self> {
        let policy = reqwest::redirect::Policy::custom(|attempt| {
            let is_here = attempt.previous().len() < 5
                && attempt.previous()[0].origin() == attempt.url().origin();
            if is_here { attempt.follow() } else { attempt.stop() }
        });
        let client = Client::builder().timeout(PATIENCE).redirect(policy);
        let client =
            if url.scheme_str() == Some("https") { client } else { client.tls_certs_only([]) };
        let client = client.build().map_err(unreachable)?;
        Ok(Self { client, url: url.to_string(), token, session: None, protocol_version: None })
    }

    fn with_headers(&self, mut request: RequestBuilder) -> RequestBuilder {
        let bearer = self.token.as_ref().map(|token| format!("Bearer {token}"));
        for (name, value) in [
            ("authorization", &bearer),
            ("mcp-session-id", &self.session),
            ("mcp-protocol-version", &self.protocol_version),
        ] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        request
    }

    pub fn post(&self, message: &Value) -> io::Result<Response> {
        (self.with_headers(self.client.post(&self.url)))
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-method", message["method"].as_str().unwrap_or_default())
            .body(message.to_string())
            .send()
            .map_err(unreachable)
    }
}

impl Link for Http {
    fn send(&mut self, message: &Value) -> io::Result<Option<Message>> {
        let stated = message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
        self.protocol_version = stated.map(Into::into).or(self.protocol_version.take());
        let mut response = self.post(message)?;
        let session = response.headers().get("mcp-session-id").and_then(|it| it.to_str().ok());
        self.session = session.map(Into::into).or(self.session.take());
        let status = response.status();
        if !status.is_success() && status != StatusCode::BAD_REQUEST {
            let advice =
                if status == StatusCode::UNAUTHORIZED { "; set UPTAKE_MCP_TOKEN" } else { "" };
            return Err(io::Error::other(format!("the server answered {status}{advice}")));
        }
        let Some(id) = message.get("id") else { return Ok(None) };

        let (sender, pieces) = channel();
        let mut body = Body::new(response.headers(), move |piece| drop(sender.send(piece)));
        let mut buffer = [0; 16 << 10];
        while let Some(reader) = &mut body {
            match response.read(&mut buffer)? {
                0 => body = None,
                length => reader.push(&buffer[..length]),
            }
            for piece in pieces.try_iter() {
                let Piece::Message(frame) = piece else { continue };
                if let Some(found) = Message::all_in(&frame)
                    .into_iter()
                    .find(|it| it.method.is_none() && it.id == *id)
                {
                    let agreed = found.result["protocolVersion"].as_str().map(Into::into);
                    self.protocol_version = agreed.or(self.protocol_version.take());
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        if self.session.is_some() {
            let _ = self.with_headers(self.client.delete(&self.url)).send();
        }
    }
}

//! The OpenAPI document, made from the routes and the types that they take and give.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::Method;
use itertools::Itertools;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};
use uptake_schemas::PlanFiles;

use super::parameters::schema_of;
use crate::{AppState, RequiredAccess, Route, problem, routes};

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub(crate) struct Operation {
    summary: &'static str,
    answer: Describe,
    body: Option<Describe>,
    question: Option<fn() -> Map<String, Value>>,
}

impl Route {
    pub(crate) fn gives<T: JsonSchema>(mut self, summary: &'static str) -> Self {
        let answer = SchemaGenerator::subschema_for::<T>;
        self.operation = Some(Operation { summary, answer, body: None, question: None });
        self
    }

    pub(super) fn takes<T: JsonSchema>(mut self) -> Self {
        self.operation.as_mut().expect("after `gives`").body =
            Some(SchemaGenerator::subschema_for::<T>);
        self
    }

    pub(crate) fn asks<T: JsonSchema>(mut self) -> Self {
        self.operation.as_mut().expect("after `gives`").question = Some(schema_of::<T>);
        self
    }
}

fn content(schema: impl Into<Value>) -> Value {
    json!({"application/json": {"schema": schema.into()}})
}

/// The parts of a question that a URL can hold.
fn in_query(question: &Value) -> impl Iterator<Item = Value> {
    let properties = question["properties"].as_object().into_iter().flatten();
    properties.filter(|(_, schema)| schema["type"][0] != "object").map(|(name, schema)| {
        let required = question["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
        json!({"name": name, "in": "query", "required": required, "schema": schema})
    })
}

fn describe(route: &Route, operation: &Operation, schemas: &mut SchemaGenerator) -> Value {
    let names = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters =
        names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})).collect_vec();
    let mut body = operation.body.map(|body| Value::from(body(schemas)));
    match operation.question.map(|question| Value::from(question())) {
        Some(question) if route.method == Method::GET || route.is_upload => {
            parameters.extend(in_query(&question))
        }
        Some(mut question) => {
            question["properties"]["plan"] = schemas.subschema_for::<PlanFiles>().into();
            body = Some(question);
        }
        None => {}
    }
    let words = route.path.trim_start_matches("/api/v1/").replace("projects/{project}/", "");
    let words = words.split(['/', '{', '}']).filter(|word| !word.is_empty()).join("_");
    let scope = if route.access == RequiredAccess::Admin { "admin" } else { "read or admin" };
    let mut described = json!({
        "operationId": format!("{}_{words}", route.method.as_str().to_lowercase()),
        "summary": operation.summary,
        "description": format!("Needs a token with the scope {scope}."),
        "parameters": parameters,
        "responses": {
            "200": {"description": "The answer", "content": content((operation.answer)(schemas))},
            "default": {"description": "An error", "content": content(schemas.subschema_for::<problem::Body>())},
        },
    });
    if let Some(body) = body {
        described["requestBody"] = json!({"required": true, "content": content(body)});
    } else if route.is_upload {
        described["requestBody"] = json!({"content": {"application/octet-stream": {}}});
    }
    described
}

pub(super) async fn show(State(app): State<Arc<AppState>>) -> Json<Value> {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
    let mut paths = json!({});
    for route in routes() {
        if let Some(operation) = &route.operation {
            paths[&route.path][route.method.as_str().to_lowercase()] =
                describe(&route, operation, &mut schemas);
        }
    }
    Json(json!({
        "openapi": "3.1.0",
        "info": {"title": "Uptake", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": format!("/{}", app.root().trim_start_matches('/'))}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }))
}

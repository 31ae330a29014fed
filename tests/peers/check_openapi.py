"""Validates openapi.json, and holds each answer in answers.json against its schema there."""

import json
from pathlib import Path

import jsonschema
import openapi_spec_validator

document = json.loads(Path("openapi.json").read_text())
openapi_spec_validator.validate(document)
for path, status, answer in json.loads(Path("answers.json").read_text()):
    content = document["paths"][path]["get"]["responses"][status]["content"]
    schema = content["application/json"]["schema"] | {"components": document["components"]}
    jsonschema.validate(answer, schema, jsonschema.Draft202012Validator)

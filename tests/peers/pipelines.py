"""Follows the shipped pipeline files as their tools do, and prints what each would decide:
`pipelines.py URL TOKEN VERSION`, with `uptake` on the PATH.

The rules are those of Flagger 1.36 (`pkg/controller/webhook.go`) and of Argo Rollouts 1.11
(`metricproviders/webmetric`, `utils/evaluate` and `analysis`).
"""

import base64
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import yaml

URL, TOKEN, VERSION = sys.argv[1:]


def shipped(name: str, values: dict[str, str]) -> Any:
    text = (Path(__file__).parents[2] / "deploy" / name).read_text()
    for placeholder, value in values.items():
        text = text.replace(placeholder, value)
    return yaml.safe_load(text)


def send(request: Request) -> tuple[int, bytes]:
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            return response.status, response.read()
    except HTTPError as error:
        return error.code, error.read()


def flagger() -> list[str]:
    """The types of the hooks that succeed."""
    canary = shipped("flagger.yaml", {"UPTAKE_TOKEN": TOKEN, "VERSION": VERSION})
    succeeded = []
    for hook in canary["spec"]["analysis"]["webhooks"]:
        url = urlsplit(hook["url"])
        # Go's HTTP client turns a URL's user and password into this header.
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        body = {"name": "acme-mcp", "namespace": "prod", "phase": "Progressing", "checksum": "5f"}
        body["metadata"] = hook["metadata"]
        status, text = send(Request(URL + url.path, json.dumps(body).encode(), headers))
        assert status in (200, 412), text
        if status <= 202:
            succeeded.append(hook["type"])
    return succeeded


def argo() -> str:
    """How the analysis ends, if every measurement is like this one."""
    arguments = {"url": f"{URL}/api/v1/projects/default", "token": TOKEN, "version": VERSION}
    values = {"{{args." + name + "}}": value for name, value in arguments.items()}
    [metric] = shipped("argo-analysis.yaml", values)["spec"]["metrics"]
    web = metric["provider"]["web"]
    headers = {header["key"]: header["value"] for header in web["headers"]}
    status, text = send(Request(web["url"], web["body"].encode(), headers, method=web["method"]))
    assert status == 200, text
    condition = f'result == "{json.loads(text)[web["jsonPath"].strip("{$.}")]}"'
    if condition == metric["failureCondition"]:
        return "Failed" if metric["count"] > metric["failureLimit"] else "Successful"
    if condition != metric["successCondition"] and metric["count"] > metric["inconclusiveLimit"]:
        return "Inconclusive"
    return "Successful"


def github() -> tuple[int, str]:
    """The step's exit code, and the first line of its summary."""
    step = shipped("canary.yaml", {"--wait 30m": "--wait 1s"})["jobs"]["judge"]["steps"][-1]
    with tempfile.NamedTemporaryFile("r") as summary:
        variables = {"UPTAKE_URL": URL, "UPTAKE_TOKEN": TOKEN, "VERSION": VERSION}
        variables["GITHUB_STEP_SUMMARY"] = summary.name
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        ended = subprocess.run(command, env=os.environ | variables, capture_output=True)
        return ended.returncode, summary.readline().strip()


print(json.dumps([flagger(), argo(), *github()]))

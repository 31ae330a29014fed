"""Which of Uptake's files are live. Replaced ones linger, so a glob would count rows twice."""

import json
from pathlib import Path
from typing import Any


def content(file: Path) -> Any:
    return json.loads(file.read_bytes())["content"]


def live_files(data: Path) -> dict[str, list[Path]]:
    """By table, oldest day first. Nothing may be committing meanwhile."""
    project = data / "projects/default"
    checkpoint = max(project.glob("catalog/checkpoints/*.json"), default=None)
    state = content(checkpoint) if checkpoint else {"files": []}
    live, manifests = {file["id"] for file in state["files"]}, state.get("manifests", [])
    for entry in sorted(project.glob("catalog/entries/*.json")):
        if checkpoint is None or entry.name > checkpoint.name:
            change = content(entry)["change"]
            live = live - set(change["removed"]) | {file["id"] for file in change["added"]}
            manifests = change.get("manifests", manifests)
    for manifest in manifests:
        [listing] = project.glob(f"tables/manifests/{manifest['id']}.*")
        live |= {file["id"] for file in json.loads(listing.read_bytes())}
    tables: dict[str, list[Path]] = {}
    for file in sorted(project.glob("tables/*/*/*")):
        if file.name.partition(".")[0] in live:
            tables.setdefault(file.parent.parent.name, []).append(file)
    if sum(map(len, tables.values())) != len(live):
        raise RuntimeError(f"the catalog names files that are not in {project / 'tables'}")
    return tables

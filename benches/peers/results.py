"""Each step's measurements and answers, saved so that one step can be repeated without the rest."""

import json
import time
from pathlib import Path
from typing import Any

# By step. One that has never been run is absent.
Results = dict[str, Any]


def save(folder: Path, step: str, result: dict[str, Any]) -> None:
    (folder / f"{step}.json").write_text(json.dumps(result, default=str))


def saved(folder: Path) -> Results:
    return {file.stem: json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))}


def saved_before(folder: Path, moment: float) -> dict[str, str]:
    """By step, when it was saved."""
    times = {file.stem: file.stat().st_mtime for file in sorted(folder.glob("*.json"))}
    return {step: time.ctime(when) for step, when in times.items() if when < moment}

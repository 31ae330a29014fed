"""The seeded traffic that every side is sent, and what a team would know about its server."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

# The start is also the seed, so it does not follow the clock.
START = datetime(2026, 1, 5, tzinfo=UTC)
DAYS = 90
LONG_TAIL_DAYS = 28
END = START + timedelta(days=DAYS)
RANGE = {"from": str(START.date()), "to": str(END.date())}

SERVER = "demo-invoices-mcp"
TIERS = {
    "demo_list_invoices": "read_only",
    "demo_get_invoice": "read_only",
    "demo_search_customers": "read_only",
    "demo_get_report": "read_only",
    "demo_export_ledger": "read_only",
    "demo_send_reminder": "minimal",
    "demo_create_invoice": "contained",
    "demo_delete_invoice": "critical",
}
# Each name as it is sent, with its product and its audience.
CLIENTS = {
    "claude-ai": ("Claude", "assistant"),
    "openai-mcp (ChatGPT)": ("ChatGPT", "assistant"),
    "claude-code": ("Claude Code", "developer"),
    "cursor-vscode": ("Cursor", "developer"),
    "Visual Studio Code": ("VS Code", "developer"),
    "mcs": ("Microsoft Copilot Studio", "fleet"),
    "@n8n/n8n-nodes-langchain.mcpClientTool": ("n8n", "fleet"),
    "mcp": ("Python SDK default", "unknown"),
}
PLAN = f"""\
server = "{SERVER}"
stage = 2
environments = ["production"]
stage_started = {{ 1 = {START.date() - timedelta(days=DAYS)}, 2 = {START.date()} }}
thresholds.window_days = {DAYS}
hosting = {{ transport = "http", stance = "One remote server for all customers." }}
segments.plan.attribute = "account.plan"
""" + "".join(f'tools.{tool}.tier = "{tier}"\n' for tool, tier in TIERS.items())

PAGES = ["overview", "tools", "clients", "readiness"]
# Each filter as a page's parameters, and as a condition on Uptake's `calls` files.
FILTERS = {
    "unfiltered": ({}, ""),
    "one tool": ({"tool": "demo_get_invoice"}, "tool = 'demo_get_invoice'"),
    "one client": ({"client": "Claude Code"}, "client_name = 'claude-code'"),
    "one tenant": ({"tenant": "tenant-3021"}, "tenant_id = 'tenant-3021'"),
}
# The trace of the first call after each is looked up.
TRACE_TIMES = [START + timedelta(days=day, hours=12) for day in range(0, DAYS, 15)]


def filters_of(page: str) -> list[str]:
    """The gate takes no filter."""
    return ["unfiltered"] if page == "readiness" else list(FILTERS)


@dataclass(frozen=True)
class Workload:
    """Traffic to send. Unless a subclass says otherwise, it is the demo's."""

    calls: int
    start: datetime = START
    hours: float = DAYS * 24
    batch: int = 1000
    spans_per_second: int | None = None

    def plan(self, sender: Path) -> str:
        return PLAN

    def send(self, sender: Path, url: str) -> dict[str, int]:
        """Gives the `calls`, `spans` and `repeated_spans` that were acknowledged."""
        # The last request overshoots and a session takes minutes, yet all must be in the range.
        hours = self.hours * self.calls / (self.calls + self.batch) - 0.1
        command = [str(sender), "send", url, f"--start={self.start.isoformat()}"]
        command += [f"--hours={hours}", f"--calls={self.calls}", f"--batch={self.batch}"]
        if self.spans_per_second:
            command.append(f"--spans-per-second={self.spans_per_second}")
        # Not a pipe: reading one would count against ClickHouse, which shares this process.
        with tempfile.TemporaryFile() as output:
            subprocess.run(command, stdout=output, check=True)
            output.seek(0)
            totals: dict[str, int] = max(map(json.loads, output), key=lambda line: line["spans"])
        return totals


@dataclass(frozen=True)
class LongTails(Workload):
    """The traffic that pages are timed on, in which each call is one span."""

    hours: float = LONG_TAIL_DAYS * 24

    def plan(self, sender: Path) -> str:
        return subprocess.check_output([sender, "long-tails-plan"], text=True)

    def command(self, sender: Path, url: str) -> list[str]:
        end = self.start + timedelta(hours=self.hours)
        command = [str(sender), "send-long-tails", url, f"--calls={self.calls}"]
        command += [f"--start={self.start.isoformat()}", f"--end={end.isoformat()}"]
        command.append(f"--batch={self.batch}")
        if self.spans_per_second:
            command.append(f"--spans-per-second={self.spans_per_second}")
        return command

    def send(self, sender: Path, url: str) -> dict[str, int]:
        subprocess.run(self.command(sender, url), stdout=subprocess.DEVNULL, check=True)
        return {"calls": self.calls, "spans": self.calls, "repeated_spans": 0}

"""ClickHouse, in this process."""

import json
import time
from pathlib import Path
from typing import Any

import chdb  # type: ignore[import-not-found, unused-ignore]
from queries import Rows, statements
from timing import LIMIT_GIB, LIMIT_SECONDS, THREADS, OverLimit

SETTINGS = {
    "max_threads": THREADS,
    "max_memory_usage": LIMIT_GIB << 30,
    "session_timezone": "'UTC'",
    "output_format_json_quote_64bit_integers": 0,
}


class ClickHouse:
    """One connection. Its data and its temporary files are in the folder."""

    def __init__(self, folder: Path) -> None:
        engine: Any = chdb
        self.connection = engine.connect(str(folder))
        for name, value in SETTINGS.items():
            self.connection.query(f"SET {name} = {value}")
        for statement in statements("clickhouse.sql").values():
            self.connection.query(statement)
        self.connection.query("USE otel")

    def close(self) -> None:
        self.connection.close()

    def run(self, statement: str, deadline: float | None = None) -> Rows:
        seconds = max(deadline - time.monotonic(), 0.001) if deadline else 0
        self.connection.query(f"SET max_execution_time = {seconds:.3f}")
        try:
            lines = self.connection.query(statement, "JSONEachRow").bytes().splitlines()
        except RuntimeError as error:
            if "TIMEOUT_EXCEEDED" in str(error):
                raise OverLimit(f"over {LIMIT_SECONDS} s") from error
            if "MEMORY_LIMIT_EXCEEDED" in str(error):
                raise OverLimit(f"over {LIMIT_GIB} GiB") from error
            raise
        return [json.loads(line) for line in lines]

    def insert(self, statement: str, row_binary: list[bytes]) -> None:
        with self.connection.send_insert(statement, "RowBinary") as insert:
            insert.append(b"".join(row_binary))
            insert.finish()

    def number(self, select: str) -> int:
        [row] = self.run(select)
        return int(*row.values())

    def bytes_once_merged(self) -> int:
        quiet_seconds = 0
        while quiet_seconds < 3:
            time.sleep(1)
            is_merging = self.number("SELECT count() FROM system.merges")
            quiet_seconds = 0 if is_merging else quiet_seconds + 1
        return self.number(
            "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'otel_traces'"
        )

    def export(self, folder: Path) -> None:
        """A file for each span name, so that DuckDB can skip as much as the sort key lets us."""
        folder.mkdir()
        self.run(
            f"""INSERT INTO FUNCTION file('{folder}/{{_partition_id}}.parquet', Parquet)
                PARTITION BY cityHash64(SpanName) SELECT * FROM otel_traces
                SETTINGS output_format_parquet_compression_method = 'zstd',
                         output_format_parquet_row_group_size = 122880,
                         output_format_parquet_write_bloom_filter = 0"""
        )

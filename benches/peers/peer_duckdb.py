"""DuckDB, in this process."""

import threading
import time
from pathlib import Path

import duckdb
from queries import Rows, statements
from timing import LIMIT_GIB, LIMIT_SECONDS, THREADS, OverLimit


class DuckDB:
    def __init__(
        self,
        temporary: Path,
        views: dict[str, list[Path]],
        limit_gib: int = LIMIT_GIB,
        limit_seconds: int = LIMIT_SECONDS,
    ) -> None:
        """Each view is of some Parquet files."""
        self.limit_gib, self.limit_seconds = limit_gib, limit_seconds
        self.connection = duckdb.connect(
            config={
                "threads": THREADS,
                "memory_limit": f"{self.limit_gib}GiB",
                "temp_directory": str(temporary),
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "preserve_insertion_order": False,
            }
        )
        settings = (
            "enable_progress_bar = false",
            "TimeZone = 'UTC'",
            "parquet_metadata_cache = true",
        )
        for setting in settings:
            self.connection.execute(f"SET {setting}")
        for statement in statements("duckdb.sql").values():
            self.connection.execute(statement)
        for name, files in views.items():
            self.connection.read_parquet([str(file) for file in files]).create_view(name)

    def close(self) -> None:
        self.connection.close()

    def run(self, statement: str, deadline: float | None = None) -> Rows:
        seconds = deadline - time.monotonic() if deadline else self.limit_seconds
        alarm = threading.Timer(max(seconds, 0.01), self.connection.interrupt)
        alarm.start()
        try:
            result = self.connection.execute(statement)
            names = [column[0] for column in result.description]
            return [dict(zip(names, row, strict=True)) for row in result.fetchall()]
        except duckdb.InterruptException as error:
            raise OverLimit(f"over {self.limit_seconds} s") from error
        except duckdb.OutOfMemoryException as error:
            raise OverLimit(f"over {self.limit_gib} GiB") from error
        finally:
            alarm.cancel()

"""A LiteLLM callback that writes each request's standard logging payload as a line of JSON."""

import json
from typing import Any

from litellm.integrations.custom_logger import CustomLogger


class JsonLines(CustomLogger):
    async def async_log_success_event(self, kwargs: dict[str, Any], **_: Any) -> None:
        with open("litellm.jsonl", "a") as log:
            print(json.dumps(kwargs["standard_logging_object"], default=str), file=log)

    async_log_failure_event = async_log_success_event


callback = JsonLines()

"""The `[http]` table."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from meterd.settings.base import Settings, setting

_LISTEN = re.compile(r"(?:(\[[0-9a-f:.]+\]|[a-z0-9.-]+):)?([0-9]{1,5})")


def _host_and_port(listen: object) -> str:
    found = _LISTEN.fullmatch(str(listen).strip().lower().removeprefix("http://").rstrip("/"))
    if not found or int(found[2]) > 65535:
        raise ValueError(
            'give a port up to 65535, which listens on loopback, or HOST:PORT: "0.0.0.0:8642" '
            "listens on every network"
        )
    return f"{found[1] or '127.0.0.1'}:{int(found[2])}"


class HttpSettings(Settings):
    listen: Annotated[str, BeforeValidator(_host_and_port, json_schema_input_type=str | int)] = (
        setting("HOST:PORT, or a port on loopback.", "127.0.0.1:8642")
    )

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

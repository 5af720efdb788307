"""What each address answers. A response is whole, and the database closed, before any is sent."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl, quote

import msgspec
from msgspec import Struct

from meterd.clock import Clock
from meterd.errors import InputError, MeterdError, require_known
from meterd.outputs.snapshot import Snapshot
from meterd.store.database import reading
from meterd.web import stored
from meterd.web.alarm_history import alarm_history
from meterd.web.analyses import analyses
from meterd.web.curve import hydrate_curve
from meterd.web.metrics import exposition
from meterd.web.overview import View, overview
from meterd.web.statement import printable_statement, statement
from meterd.web.throttle import CpuThrottle
from meterd.web.trend import trend
from meterd.web.widgets import Download

_MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
_STATIC = Path(__file__).parent / "static"

_Query = Mapping[str, str]  # an absent key gives ""


class Response(Struct, frozen=True):
    body: bytes
    media_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    headers: dict[str, str] = {}


def refusal(status: HTTPStatus, why: str) -> Response:
    """The header tells the page that these words are meterd's, and not those of a proxy."""
    return Response(f"{why}\n".encode(), status=status, headers={"Meterd-Refusal": "1"})


class Routes:
    def __init__(self, snapshot: Callable[[], Snapshot], clock: Clock) -> None:
        self._snapshot, self._clock = snapshot, clock
        self._files = {f"/{f.name}": f for f in _STATIC.rglob("*") if f.suffix in _MEDIA_TYPES}
        self._files["/"] = self._files["/index.html"]
        # Apart, so that a download cannot make a page stale.
        live, rest = CpuThrottle(), CpuThrottle()
        self._pages: dict[str, tuple[CpuThrottle, Callable[[Snapshot, _Query], Response]]] = {
            "/api/live": (live, self._live),
            "/api/curve": (rest, _curve),
            "/api/days": (rest, partial(_of_run, stored.days)),
            "/api/trend": (rest, _trend),
            "/api/history": (rest, partial(_of_run, alarm_history)),
            "/api/analyses": (rest, _analyses),
            "/api/adjustments": (rest, partial(_of_run, stored.adjustments)),
            "/api/statement": (rest, _statement),
            "/api/audit": (rest, _audit),
            "/statement.html": (rest, _printable_statement),
            "/records.csv": (rest, _records),
            "/metrics": (rest, self._metrics),
        }

    def answer(self, target: str) -> Response:
        path, _, query = target.partition("?")
        if file := self._files.get(path):
            return Response(file.read_bytes(), _MEDIA_TYPES[file.suffix])
        if path == "/healthz":
            return self._health()
        if path not in self._pages:
            return refusal(HTTPStatus.NOT_FOUND, "there is no such page")
        turns, page = self._pages[path]
        try:
            with turns.take():
                return page(self._snapshot(), defaultdict(str, parse_qsl(query)))
        except InputError as error:
            return refusal(HTTPStatus.BAD_REQUEST, str(error))
        except MeterdError as error:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def _health(self) -> Response:
        if self._snapshot().is_current(self._clock.boot_s()):
            return Response(b"ok\n")
        return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "cycles have stopped")

    def _live(self, snapshot: Snapshot, query: _Query) -> Response:
        view = View(query["run"], query["keep"], query["find"])
        return _json(overview(snapshot, self._clock.boot_s(), view))

    def _metrics(self, snapshot: Snapshot, _: _Query) -> Response:
        return Response(exposition(snapshot, self._clock.boot_s()), _PROMETHEUS)


def _curve(snapshot: Snapshot, query: _Query) -> Response:
    return _json(hydrate_curve(snapshot, _run(snapshot, query)))


def _of_run(
    part: Callable[[sqlite3.Connection, Snapshot, str], Struct], snapshot: Snapshot, query: _Query
) -> Response:
    with reading(snapshot.state_dir) as database:
        return _json(part(database, snapshot, _run(snapshot, query)))


def _trend(snapshot: Snapshot, query: _Query) -> Response:
    with reading(snapshot.state_dir) as database:
        return _json(trend(database, snapshot, _run(snapshot, query), query["range"] or "hour"))


def _analyses(snapshot: Snapshot, query: _Query) -> Response:
    return _json(analyses(snapshot, _run(snapshot, query)))


def _statement(snapshot: Snapshot, query: _Query) -> Response:
    with reading(snapshot.state_dir) as database:
        return _json(statement(database, snapshot, _run(snapshot, query), query["month"]))


def _printable_statement(snapshot: Snapshot, query: _Query) -> Response:
    with reading(snapshot.state_dir) as database:
        file = printable_statement(database, snapshot, _run(snapshot, query), query["month"])
    return _attachment(file, _MEDIA_TYPES[".html"])


def _audit(snapshot: Snapshot, query: _Query) -> Response:
    with reading(snapshot.state_dir) as database:
        return _json(stored.audit_page(database, snapshot, query["before"]))


def _records(snapshot: Snapshot, query: _Query) -> Response:
    run, by = _run(snapshot, query), query["by"].lower() or "day"
    with reading(snapshot.state_dir) as database:
        file = stored.records_csv(database, snapshot, run, by, query["from"], query["to"])
    return _attachment(file, "text/csv; charset=utf-8")


def _attachment(file: Download, media_type: str) -> Response:
    name = quote(file.name.replace("/", "-"), safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
    return Response(file.body, media_type, headers=headers)


def _run(snapshot: Snapshot, query: _Query) -> str:
    require_known("run", query["run"], snapshot.runs | snapshot.stations)
    return query["run"]


def _json(content: Struct) -> Response:
    return Response(msgspec.json.encode(content), "application/json")

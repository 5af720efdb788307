"""Remembers the retained topics that earlier configurations have left at a broker."""

import sqlite3
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from meterd.metering.stations.names import PREFIX
from meterd.outputs.mqtt.settings import MqttSettings, broker_address
from meterd.store import keyvalue, outbox
from meterd.store.folder import StateFolder

Tables = Mapping[str, Any]  # a configuration, as it is stored

_FACT = "leftovers"
_DEVICE_ALARM = "alarms/device-"


class _Stored(Struct):
    removed: set[str] = set()
    abandoned: dict[str, dict[str, set[str]]] = {}  # by broker, and then by root


class Leftovers:
    """What is `removed` stays the site's, and is overwritten at every connection.

    An abandoned root is overwritten once, since another site may take its name. That is done only
    at the broker of the configuration in force: a copy of the state must not reach back to the
    broker of the original.
    """

    def __init__(self, folder: StateFolder) -> None:
        self._folder, database = folder, folder.database
        self._stored = keyvalue.get(database, _FACT, _Stored) or _Stored(_from_alarms(database))
        self._unsaved = False

    @property
    def removed(self) -> set[str]:
        return self._stored.removed

    def follow(self, old: Tables | None, new: Tables) -> None:
        """Notes what a change of configuration leaves behind."""
        stored, had = self._stored, self.removed | (_topics(old) if old else set())
        stored.removed = had - _topics(new)
        if old:
            broker, root = _place(old)
            own = {"status", "health", *outbox.retained_topics(self._folder.database)}
            stored.abandoned.setdefault(broker, {})[root] = had | own
        broker, root = _place(new)
        stored.abandoned.get(broker, {}).pop(root, None)
        stored.abandoned = {broker: roots for broker, roots in stored.abandoned.items() if roots}
        self._unsaved = True

    def abandoned(self, settings: MqttSettings) -> list[tuple[str, str]]:
        """Lists the roots and topics that are still to be overwritten at a broker."""
        roots = self._stored.abandoned.get(_broker(settings.url), {})
        owed = ((root, topic) for root, topics in roots.items() for topic in sorted(topics))
        return sorted(owed, key=lambda pair: pair[1] != "status")

    def paid(self, settings: MqttSettings, whole_topic: str) -> None:
        """Forgets a topic. It is saved with the last of its root, as a repeat does no harm."""
        roots = self._stored.abandoned.get(_broker(settings.url), {})
        for root in [root for root in roots if whole_topic.startswith(root)]:
            roots[root].discard(whole_topic.removeprefix(root))
            if not roots[root]:
                del roots[root]
                self._unsaved = True

    def unsaved_facts(self) -> dict[str, object]:
        unsaved, self._unsaved = self._unsaved, False
        return {_FACT: self._stored} if unsaved else {}


def _broker(url: str) -> str:
    return "{}:{}".format(*broker_address(url))


def _place(tables: Tables) -> tuple[str, str]:
    mqtt = tables["mqtt"]
    return _broker(mqtt["url"]), f"/{mqtt['topic_prefix']}/{tables['site']['name']}/"


def _topics(tables: Tables) -> set[str]:
    """Lists the retained topics of a configuration. Alarms end by themselves."""
    runs, stations = tables["runs"], tables.get("stations", ())
    return {
        *(f"devices/{name}" for name in tables["devices"]),
        *(f"{name}/{kind}" for name in runs for kind in ("live", "hydrate", "totals")),
        *(f"{name}/storage" for name, run in runs.items() if run.get("storage")),
        *(f"{PREFIX}{name}/{kind}" for name in stations for kind in ("live", "totals")),
    }


def _from_alarms(database: sqlite3.Connection) -> set[str]:
    """Finds the runs and devices that a site had before it kept this list, by their alarms."""
    alarms = outbox.retained_topics(database)
    devices = [t.removeprefix(_DEVICE_ALARM) for t in alarms if t.startswith(_DEVICE_ALARM)]
    runs: Tables = {topic.partition("/")[0]: {} for topic in alarms if "/alarms/" in topic}
    return _topics({"devices": devices, "runs": runs})

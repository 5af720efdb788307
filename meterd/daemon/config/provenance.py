"""Says what the hashes and fingerprints in a site's records stand for."""

from collections.abc import Iterator
from typing import Any

import msgspec

from meterd.daemon.config.file import Config
from meterd.inference.hydrate import PHYSICAL
from meterd.inference.model_set import find_model_set, read_card
from meterd.inference.model_source import ModelSource
from meterd.metering.plan import MeterRun, Site
from meterd.store.format import StoredInstrument, StoredSetup


def describe_setup(config: Config, site: Site, tables: dict[str, Any], at_ms: int) -> StoredSetup:
    runs = site.runs.values()
    sources = {run.source.digest: run.source for run in runs}
    cards = {d: s.models.card if isinstance(s, ModelSource) else None for d, s in sources.items()}
    others = {run.hydrate_model.digest: run.settings.hydrate.models for run in runs}
    others |= {run.storage[1].digest: run.storage[0].models for run in runs if run.storage}
    for digest, name in others.items():
        cards[digest] = None if name == PHYSICAL else read_card(find_model_set(name))
    instruments = tuple(one for run in runs for one in _instruments(config, run))
    models = msgspec.to_builtins(cards)
    return StoredSetup(at_ms, site.configuration_hash, tables, instruments, models)


def _instruments(config: Config, run: MeterRun) -> Iterator[StoredInstrument]:
    for input in run.inputs:
        if fingerprint := run.instruments.get(input.name):
            device = config.devices[input.device]
            yield StoredInstrument(
                run=run.name,
                input=input.name,
                fingerprint=fingerprint,
                device=input.device,
                serial_number=device.serial_number,
                driver=device.driver.name,
                url=config.buses[device.bus].url,
                unit=device.unit,
                quantity=input.quantity,
                register=device.channels[input.quantity].register.model_dump(mode="json"),
            )

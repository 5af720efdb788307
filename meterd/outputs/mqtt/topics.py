"""Which messages a state gives rise to, apart from those that go through the outbox."""

from collections.abc import Iterator

from msgspec.json import encode

from meterd.daemon.config.file import Config
from meterd.metering.monitors.storage_loss import loss
from meterd.metering.plan import Site
from meterd.metering.state import SiteState
from meterd.outputs.payloads import Hydrates, Live, RunTotals, Storage

Messages = Iterator[tuple[str, bytes]]


class RunTopics:
    def __init__(self, config: Config, site: Site) -> None:
        self._config, self._site = config, site
        self._session = 0
        self._due_s = 0.0
        self._qualities: dict[str, str] = {}  # as last published
        self._advised_s: dict[str, float | None] = {}

    def current(self, state: SiteState, time: str, session: int, now_s: float) -> Messages:
        """What is worth nothing later. A change of quality does not wait for the period."""
        if session != self._session:
            self._session, self._due_s, self._advised_s = session, 0.0, {}
            for name in state.runs.keys() - self._site.runs.keys():  # or it stays `good` for ever
                yield f"{name}/live", encode(Live.of(state.runs[name], time))
        if due := now_s >= self._due_s:
            self._due_s = now_s + self._config.mqtt.live_period_s - self._config.site.cycle_s / 2
        for name, planned in self._site.runs.items():
            run = state.runs[name]
            if due or run.sample.quality != self._qualities.get(name):
                live = Live.of(run, time)
                self._qualities[name] = live.quality
                yield f"{name}/live", encode(live)
                if run.hydrate.advised_s != self._advised_s.get(name):
                    self._advised_s[name] = run.hydrate.advised_s
                    yield (
                        f"{name}/hydrate",
                        encode(Hydrates.of(run, planned.settings.hydrate, time)),
                    )

    def committed(self, state: SiteState, time: str) -> Messages:
        """What may be said only of a state that is on disk."""
        for name, planned in self._site.runs.items():
            if run := state.runs.get(name):
                yield f"{name}/totals", encode(RunTotals.of(run, time))
                if (well := self._config.runs[name].storage) and (
                    model := planned.solubility_model
                ):
                    lost = loss(well, model, run.sample.inputs.values, run.reference)
                    yield f"{name}/storage", encode(Storage.of(run, lost, time))

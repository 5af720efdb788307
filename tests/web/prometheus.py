"""Scrapes a bench once a minute, and has promtool run the shipped rules and any query on that."""

import json
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from meterd.web.metrics import exposition
from tests import series
from tests.support import LEAN, ROOT, run_coarsely

RULES = ROOT / "config/prometheus/rules.yml"
TARGET = {"job": "meterd", "instance": "box:8642", "site": "north"}


def promtool(*arguments, **options):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    return subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)


def whole_site(bench, config=None, *errors, **main):
    """A run with a watch point, its check meter, and a station."""
    more = {
        "stations.gate.add": ["main"],
        "runs.main.hydrate.points.outlet.pressure": "4.2 MPa(a)",
        "runs.check.comparison.window_s": 200,
        "site.commit_interval_s": 60,
    }
    main = {"pressure_pa": 4.5e6, "gas": LEAN} | main
    scenario = series.scenario(main, {"pressure_pa": 4.4e6}, *errors)
    return bench(series.settings() | more | (config or {}), scenario=scenario)


def text_of(site):
    return exposition(site.daemon.snapshot, site.clock.boot_s()).decode()


def selector(name="", /, **labels):
    """As Prometheus stores it, which is without empty labels."""
    return name + "{" + ", ".join(f'{k}="{v}"' for k, v in sorted(labels.items()) if v) + "}"


def samples_of(site):
    families = text_string_to_metric_families(text_of(site))
    return [sample for family in families for sample in family.samples]


class Prometheus:
    def __init__(self, site):
        self.site = site
        self._scrapes = []
        self._expected = []

    def scrape(self):
        lines = text_of(self.site).splitlines()
        found = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        self._scrapes.append(found | {"up": 1})

    def watch(self, minutes):
        for _ in range(minutes):
            self.site.run(60)
            self.scrape()

    def watch_coarsely(self, minutes):
        """Runs one cycle a minute, which is enough where the instruments play no part."""
        for _ in range(minutes):
            run_coarsely(self.site, 60, 60)
            self.scrape()

    def watch_a_stall(self, minutes):
        for _ in range(minutes):
            self.site.clock.advance(60)
            self.scrape()

    def get_no_answer(self, minutes):
        self._scrapes += [{"up": 0}] * minutes

    def lose_the_target(self, minutes):
        self._scrapes += [{}] * minutes

    def be_away(self, minutes):
        """Nothing arrives, not even the marks that make a series stale."""
        self._scrapes += [None] * minutes

    def expect(self, query, *results):
        """Notes what a query must give now. Each result is its labels and its value."""
        self._expected.append(
            {
                "expr": query,
                "eval_time": f"{len(self._scrapes) - 1}m",
                "exp_samples": [{"labels": selector(**k), "value": v} for k, v in results],
            }
        )

    def verify(self, **more):
        names = {name for scrape in self._scrapes if scrape for name in scrape}
        test = {
            "interval": "1m",
            "input_series": [self._series(name) for name in names],
            "promql_expr_test": self._expected,
        }
        file = self.site.config.with_name("promtool.json")
        file.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test | more]}))
        done = promtool("test", "rules", file)
        assert done.returncode == 0, done.stdout + done.stderr

    def _series(self, exposed):
        name, _, labels = exposed.removesuffix("}").partition("{")
        values = ("_" if s is None else str(s.get(exposed, "stale")) for s in self._scrapes)
        with_target = selector(name, **TARGET).replace("}", f", {labels}}}")
        return {"series": with_target, "values": " ".join(values)}

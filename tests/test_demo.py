import pytest

from meterd.demo import story
from meterd.testing import Bench


def test_within_a_minute_the_gas_changes_and_the_alarm_rises(tmp_path):
    names = {"site": story.SITE, "run": story.RUN, "reference": story.REFERENCE}
    config = tmp_path / "meterd.toml"
    config.write_text(story.CONFIG.format(**names, broker_port=1, bus_url="fake://"))
    with Bench(config, story.scenario(duration_s=60)) as site:
        first = site.live()
        assert site.broker.retained("main/alarms/hydrate")["state"] == "normal"
        site.run(50)
        assert site.live()["calorific_value_mj_m3"] > first["calorific_value_mj_m3"] + 2
        assert site.broker.retained("main/alarms/hydrate")["state"] == "alarm"
        true_mj = site.station.truth(reference=story.REFERENCE).forward.energy_mj
        assert site.totals()["forward"]["energy_mj"] == pytest.approx(true_mj, rel=0.005)

from tests.support import run_coarsely, take_sample


def test_restate_and_calibrate_show_the_sites_own_units(bench, tmp_path):
    site = bench({"site.units": ["Dth"]}, scenario={"noise_pct": 0.003})
    run_coarsely(site, 300, cycle_s=10)
    restate = "--run", "main", "--from", "2026-01-01T00:00Z", "--error", "flow=2%", "--dry-run"
    assert "Dth" in site.command("restate", *restate).stdout
    assert "Dth" not in site.command("restate", *restate, "--display-units", "metric").stdout
    sample = take_sample(site, tmp_path)
    run_coarsely(site, 300, cycle_s=10)
    assert "Dth" in site.command("calibrate", *sample, "--dry-run").stdout

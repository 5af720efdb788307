import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# `meterd demo`, whose story skips 25 s, to the cold spell, on SIGUSR1.
DEMO = """
import signal
from meterd.cli import main
from meterd.simulator.station import Station

usual, skips_s = Station.elapsed_s, []
Station.elapsed_s = lambda station: usual(station) + sum(skips_s)
signal.signal(signal.SIGUSR1, lambda *_: skips_s.append(25))
main()
"""


def shown(page, selector, text, **options):
    page.locator(selector, has_text=text).first.wait_for(**options)


def test_the_demo_from_calm_through_an_alarm_to_a_lost_daemon(page):
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", DEMO, "demo"], **options) as demo:
        try:
            url = next(line for line in demo.stdout if "Status page" in line).split()[-1]
            next(line for line in demo.stdout if "Quality good" in line)
            asked = []
            page.on("request", lambda request: asked.append(request.url))
            page.goto(url)
            shown(page, "#summary", "All normal")
            assert not page.locator(".warning, .alarm").count()
            assert 37 < float(page.inner_text("#heat strong")) < 41
            page.wait_for_selector("#curve canvas")

            # A daemon that hangs, with its socket open.
            pid = int(Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text())
            os.kill(pid, signal.SIGSTOP)
            demo.send_signal(signal.SIGUSR1)
            shown(page, "#stale", "does not answer")
            os.kill(pid, signal.SIGCONT)
            page.wait_for_selector("#stale", state="hidden")

            shown(page, "#alarms tr.alarm", "hydrate", timeout=60_000)
            assert page.locator("#trends canvas").count() == 4
            demo.terminate()
            shown(page, "#stale", "does not answer")
            assert page.title().startswith("STALE")
            assert all(address.startswith(url) for address in asked)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(demo.pid, signal.SIGCONT)
            demo.terminate()


def test_stopped_cycles_show_as_stale_on_a_phone(page, bench, serve):
    site = bench()
    site.run(3)
    site.broker.problem = "<b>refused</b>"
    site.run(1)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(serve(site).url)
    shown(page, "#delivery tr.warning", "<b>refused</b>")
    page.wait_for_selector("#curve canvas")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.is_hidden("#stale")
    site.clock.advance(10)
    shown(page, "#stale", "cycles have stopped")
    site.run(1)
    page.wait_for_selector("#stale", state="hidden")


def test_many_runs_are_ranked_searched_and_downloaded(page, bench, serve):
    run = {"pressure": "pt1", "temperature": "tt1", "flow": "ft1"}
    run |= {"sound_speed": "ft1", "density": "dt1"}
    runs = {f"runs.r{n}": run for n in range(70)}
    site = bench(runs | {"runs.Süd 2": run, "runs.worst": run | {"max_u95_pct": 0.01}})
    site.run(12)
    page.goto(serve(site).url)
    shown(page, "#runs caption", "first 50 of 73")
    assert page.locator("#runs a").first.inner_text() == "worst"
    page.fill("#search", "SÜD")
    page.click("#runs a:text('Süd 2')")
    shown(page, "#run-name", "Süd 2")
    with page.expect_download() as download:
        page.click("text=Download CSV")
    assert "Süd 2,day,open" in Path(download.value.path()).read_text(encoding="utf-8")

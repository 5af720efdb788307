"""`meterd export`, and `meterd verify` on what it writes."""

import json
import re
import shutil
import subprocess
import sys
import textwrap
from datetime import datetime
from hashlib import sha256
from itertools import groupby
from zipfile import ZIP_BZIP2

import msgspec
import pytest
from typer.testing import CliRunner

from meterd.auditing.package import writing
from meterd.auditing.package.contents import Contents
from meterd.auditing.package.sheets import sheets
from meterd.auditing.package.verification import examine
from meterd.cli import app
from meterd.clock import DrivenClock
from meterd.errors import InputError
from meterd.simulator.scenario import load_scenario
from meterd.testing import Bench
from tests.auditing.support import (
    FORMULA,
    PASSWORD,
    TWO_DAYS,
    listed,
    rows,
    unzipped,
    with_new_manifest,
    zipped,
)
from tests.store.support import SLOW
from tests.store.test_released_formats import FORMAT_1, clock_after, restore
from tests.support import DAY_S, HOUR_S, events, meterd, run_coarsely, write_config

FIRST_DAY = "--from", "2026-01-01", "--to", "2026-01-01"


@pytest.fixture
def files(busy):
    return unzipped(busy.config.with_name("package.zip"))


def forged(files, name, edit):
    """Edits one JSON file, and makes the CSV files and the manifest agree with it."""
    parts = {part: json.loads(files[f"{part}.json"]) for part in Contents.__struct_fields__}
    edit(parts[name])
    files = files | {f"{name}.json": json.dumps(parts[name]).encode()}
    return with_new_manifest(files | dict(sheets(msgspec.convert(parts, Contents))))


def test_it_verifies_elsewhere_also_when_zipped_again(busy, files, tmp_path):
    again = {"north/": b""} | {f"north/{name}": files[name] for name in sorted(files)}
    again |= {"__MACOSX/north/._days.csv": b"x", "north/.DS_Store": b"x"}
    done = meterd("verify", "--archive", zipped(tmp_path / "again.zip", again), cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    exported = events(busy, "export")[0]
    assert exported["detail"]["digest"] == sha256(files["SHA256SUMS"]).hexdigest()
    assert exported["detail"]["digest"] in done.stdout
    assert busy.broker.payloads("events")[exported["number"] - 2]["hash"] in done.stdout
    at_site = busy.command("verify", tmp_path / "again.zip")
    assert f"audit entry {exported['number']} has this digest" in at_site.stdout


def test_the_guides_own_checks_pass(files, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    script = textwrap.dedent(
        "".join(re.findall(r"(?m)^    \S.*\n|^ {8}\S.*\n", files["README.txt"].decode()))
    )
    assert "assert" in script
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=tmp_path, check=True)


def test_its_figures_are_those_that_were_published(busy, files):
    for span in "day", "hour":
        own = [row for row in rows(files[f"{span}s.csv"]) if row["run"] == "main"]
        sent = [
            r for r in busy.broker.payloads(f"main/records/{span}") if r["start"] < "2026-01-03"
        ]
        assert [row["start"] for row in own] == [record["start"] for record in sent]
        energies = [record["forward"]["energy_mj"] for record in sent]
        assert [float(row["forward_energy_mj"]) for row in own] == pytest.approx(energies, abs=1e-6)
    booked = [one["energy_mj"] for one in busy.broker.payloads("main/adjustments")]
    own = [float(row["forward_energy_mj"]) for row in rows(files["adjustments.csv"])]
    assert own == pytest.approx(booked, abs=1e-6)
    assert {row["alarm"] for row in rows(files["alarms.csv"])} >= {"device-pt1"}


def test_no_secret_and_no_formula(files):
    assert not any(PASSWORD.encode() in content for content in files.values())
    assert {row["reason"] for row in rows(files["adjustments.csv"])} == {f"'{FORMULA}"}
    assert {row["note"] for row in rows(files["analyses.csv"])} == {f"'{FORMULA}"}


def test_a_segment_leads_to_its_instruments_and_analyses(busy, files):
    hours = [
        row for row in rows(files["segments.csv"]) if (row["run"], row["span"]) == ("main", "hour")
    ]
    bases = [key for key, _ in groupby((r["certificate"], r["analysis_numbers"]) for r in hours)]
    assert bases == [("", ""), ("LAB-1", "1"), ("LAB-2", "1 2"), ("LAB-1", "1")]
    analyses = rows(files["analyses.csv"])
    assert [(one["number"], bool(one["withdrawn_by"])) for one in analyses] == [
        ("1", False),
        ("2", True),
    ]
    assert {(row["start"][11:16], row["replaced"]) for row in hours if row["replaced"]} == {
        ("10:00", "pressure")
    }
    (fingerprint,) = {row["instrument_pressure"] for row in hours}
    facts = [one for one in rows(files["instruments.csv"]) if one["fingerprint"] == fingerprint]
    assert [(one["device"], one["unit"], one["serial_number"]) for one in facts] == [
        ("pt1", "1", "P-1"),
        ("pt1", "1", "P-2"),
    ]
    day = rows(files["days.csv"])[0]
    assert day["configuration_hash"] == facts[1]["configuration_hash"]
    assert any(one["digest"].startswith(day["models_hash"]) for one in rows(files["models.csv"]))
    (basis,) = busy.broker.payloads("main/records/minute")[-1]["rested_on"]
    assert (basis["instruments"]["pressure"], basis["analysis"]) == (
        fingerprint,
        hours[-1]["analysis"],
    )


def without_line(content, index):
    lines = content.splitlines(keepends=True)
    return b"".join(lines[:index] + lines[index + 1 :])


@pytest.mark.parametrize(
    ("name", "edit", "plain", "rehashed"),
    [
        ("days.csv", lambda c: c.replace(b"20/20", b"15/15", 1), "changed", "row 2: reference is"),
        ("hours.csv", lambda c: without_line(c, 5), "changed", "row 6 (main, 5,"),
        ("hours.csv", lambda c: c + c.splitlines(True)[1], "changed", "row 98 (main, 1,"),
        ("README.txt", lambda c: c + b"All is well.", "changed", "it is not the text"),
        ("alarms.csv", None, "missing", "missing"),
        ("audit.json", None, "missing", "missing"),
        ("records.json", lambda c: c[:-9], "changed", "cannot be read"),
        ("extra.txt", lambda _: b"x", "added", "added"),
    ],
)
def test_a_changed_file_is_named(files, tmp_path, name, edit, plain, rehashed):
    content = files.pop(name, b"")
    files |= {name: edit(content)} if edit else {}
    for changed, words in (files, plain), (with_new_manifest(files), rehashed):
        findings = examine(zipped(tmp_path / "p.zip", changed)).findings
        assert any(finding.startswith(f"{name}: {words}") for finding in findings), findings


def more_energy(totals):
    totals["totals"]["forward"][0] += 1


def last_day(records):
    return [r for r in records if (r["run"], r["period"]["span"]) == ("main", "day")][-1]


@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        ("records", lambda x: more_energy(x[3]["period"]["tally"]), "record 4 closed"),
        ("records", lambda x: more_energy(x[3]["period"]["tally"]["segments"][0]), "segments do"),
        ("records", lambda x: more_energy(last_day(x)["period"]["tally"]), "hours do not add up"),
        ("records", lambda x: x.pop(3), "hour record 4 is missing"),
        ("records", lambda x: x.pop(0), "first hours are missing"),
        ("records", lambda x: x.remove(last_day(x)), "its day is missing"),
        ("adjustments", lambda x: x.pop(), "2026-01-02T00:00:00.000Z): missing"),
        ("adjustments", lambda x: x.append(x[0]), "not in the audit log"),
        ("adjustments", lambda x: x[0].update(reason="Other"), "not in the audit log"),
        ("analyses", lambda x: x[0]["analysis"].update(certificate="X"), "not as in audit entry"),
        ("analyses", lambda x: x[1].update(withdrawn=None), "not listed as withdrawn"),
        ("analyses", lambda x: x.pop(0), "of which the package says nothing"),
        ("audit", lambda x: x.pop(3), "entry 4: missing"),
        ("audit", lambda x: x.pop(), "the log should run to"),
        ("audit", lambda x: x[2].update(text=x[2]["text"].replace("LAB", "L")), "does not follow"),
        ("configurations", lambda x: x[0]["configuration"]["site"].update(name="x"), "that hash"),
        ("configurations", lambda x: x[0]["instruments"][0].update(unit=9), "not as configuration"),
        ("models", lambda x: next(iter(x.values()))["sha256"].clear(), "that digest"),
        ("alarms", lambda x: x.append(x[0]), "comes twice"),
    ],
)
def test_a_forged_row_is_named(files, tmp_path, name, edit, words):
    findings = examine(zipped(tmp_path / "p.zip", forged(files, name, edit))).findings
    assert any(words in finding for finding in findings), findings


def test_what_only_the_site_can_tell(busy, files, tmp_path):
    path = zipped(
        tmp_path / "p.zip", forged(files, "records", lambda x: x[0].update(models_hash=""))
    )
    assert not examine(path).findings
    done = busy.command("verify", path)
    assert (done.returncode, "not as the site has it" in done.stdout) == (1, True)


def test_a_whole_month_has_its_statement_which_the_records_must_bear_out(bench, tmp_path):
    clock = DrivenClock()
    clock.step(31 * DAY_S - 2 * HOUR_S)
    site = bench(SLOW, clock=clock)
    run_coarsely(site, 3 * HOUR_S, HOUR_S)
    month = "--from", "2026-01-01", "--to", "2026-01-31"
    site.command("restate", "--run", "main", *month, "--error", "flow=1%", "--reason", "Proving")
    assert site.command("export", *month, "--out", tmp_path / "p.zip").returncode == 0
    files = unzipped(tmp_path / "p.zip")
    assert b"Proving" in files["statements.html"]
    (statement,) = json.loads(files["statements.json"])["statements"]
    statement["total"]["metered_energy_mj"] += 1
    statement["total"]["adjusted_energy_mj"] -= 1
    statement["days"][-1]["u95_pct"] /= 2
    files["statements.json"] = json.dumps({"statements": [statement]}).encode()
    findings = examine(zipped(tmp_path / "q.zip", with_new_manifest(files))).findings
    wrong = "metered_energy_mj is", "adjusted_energy_mj is", "line 32: u95_pct"
    assert all(words in finding for words, finding in zip(wrong, findings, strict=True))


def test_nonsense_of_the_right_type_is_a_finding(files, tmp_path):
    files["records.json"] = files["records.json"].replace(b'"end_ms":', b'"end_ms":99999', 1)
    findings = examine(zipped(tmp_path / "p.zip", with_new_manifest(files))).findings
    assert "what meterd does not write" in findings[-1]


def test_what_is_no_package_or_is_a_bomb_is_refused(files, tmp_path):
    path = tmp_path / "p.zip"
    newer = {"package.json": b'{"format": 2}'}
    for make, words in [
        (lambda: None, "there is no"),
        (lambda: path.write_text("run,day\n"), "not a zip archive"),
        (lambda: zipped(path, {"a.txt": b"x"}), "has no SHA256SUMS"),
        (lambda: zipped(path, {"SHA256SUMS": bytes(31_000_000)}), "would unpack to 31 MB"),
        (lambda: zipped(path, {"SHA256SUMS": b"x"}, ZIP_BZIP2), "not packed by deflate"),
        (lambda: zipped(path, {str(n) * 20_000: b"" for n in range(100, 140)}), "more files"),
        (lambda: zipped(path, {"SHA256SUMS": b"", "a/b": b"", "a\\b": b""}), "two files"),
        (lambda: zipped(path, files | newer), "has format 2"),
    ]:
        make()
        with pytest.raises(InputError, match=words):
            examine(path)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--from", "2026-01-02", "--to", "2026-01-01"), "reversed"),
        (("--from", "2025-01-01", "--to", "2025-01-31"), "no records"),
        (("--from", "2026-02-01", "--to", "2026-02-28"), "still open"),
        ((*TWO_DAYS, "--run", "mian"), "unknown run"),
    ],
)
def test_a_wrong_range_is_refused_by_name(busy, tmp_path, options, words):
    done = busy.command("export", *options, "--out", tmp_path / "p.zip")
    assert (done.returncode, words in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_it_never_overwrites_and_leaves_no_half_file(busy, tmp_path, monkeypatch):
    (path := tmp_path / "p.zip").write_text("mine")
    assert "already exists" in busy.command("export", *TWO_DAYS, "--out", path).stderr
    assert path.read_text() == "mine"

    def fill_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(writing, "sheets", fill_disk)
    done = busy.command("export", *TWO_DAYS, "--out", tmp_path / "q.zip")
    assert ("No space left" in done.stderr, list(tmp_path.iterdir())) == (True, [path])


def test_an_open_period_is_marked_and_expired_minutes_are_refused(bench, tmp_path):
    site = bench(SLOW | {"retention.minute_days": 0.05})
    run_coarsely(site, HOUR_S + 60)
    done = site.command("export", *FIRST_DAY, "--minutes", "--out", tmp_path / "p.zip")
    assert "still open" in done.stdout
    assert len(rows(unzipped(tmp_path / "p.zip")["minutes.csv"])) == 61
    run_coarsely(site, HOUR_S)
    done = site.command("export", *FIRST_DAY, "--minutes", "--out", tmp_path / "q.zip")
    assert (done.returncode, "have expired; leave out --minutes" in done.stderr) == (2, True)


def test_format_1_is_listed_and_exported_before_and_after_its_upgrade(tmp_path):
    restore("site.sql", tmp_path)
    config = shutil.copy(FORMAT_1 / "meterd.toml", tmp_path / "meterd.toml")

    def command(*words):
        return CliRunner().invoke(app, [*map(str, words), "--config", str(config)])

    assert "The alarm hydrate-regulator was acknowledged" in command("audit").stdout
    done = command("export", *FIRST_DAY, "--minutes", "--out", tmp_path / "1.zip")
    assert (done.exit_code, "no daemon is running" in done.stdout) == (0, True), done.stdout
    old = unzipped(tmp_path / "1.zip")
    assert rows(old["minutes.csv"])[-1]["configuration_hash"].encode() in old["configurations.csv"]
    assert [one["given_by"] for one in rows(old["analyses.csv"])] == ["operator"] * 2
    with Bench(config, load_scenario(FORMAT_1 / "scenario.toml"), clock_after(200)) as site:
        run_coarsely(site, HOUR_S, HOUR_S)
        done = site.command("export", *FIRST_DAY, "--minutes", "--out", tmp_path / "2.zip")
        assert done.returncode == 0, done.stdout
        assert listed(site, "--kind", "export")


@pytest.mark.parametrize(("hours", "after_days"), [((0, 6), 3), ((6, 0), 3), ((0, 6), 34)])
def test_a_day_keeps_its_date_when_the_gas_day_is_moved(bench, tmp_path, hours, after_days):
    before, after = (SLOW | {"site.gas_day_start_hour": hour} for hour in hours)
    clock = DrivenClock()
    clock.step(-DAY_S)
    site = bench(before, clock=clock)
    run_coarsely(site, after_days * DAY_S, 34 * DAY_S)
    write_config(tmp_path, after)
    site.reload()
    run_coarsely(site, (35 - after_days) * DAY_S, 34 * DAY_S)
    site.totals()
    month = "--from", "2026-01", "--to", "2026-01"
    done = site.command("export", *month, "--out", tmp_path / "p.zip")
    assert done.returncode == 0, done.stdout
    files = unzipped(tmp_path / "p.zip")
    (statement,) = json.loads(files["statements.json"])["statements"]
    for sheet in files["days.csv"], site.command("report", *month, "--format", "csv").stdout:
        days = [row for row in rows(sheet) if row["forward_energy_mj"]]
        assert days[0]["gas_day"] == "2026-01-01"
        assert days[0]["start"].startswith(f"2026-01-01T0{hours[0]}")
        energy_mj = sum(float(row["forward_energy_mj"]) for row in days)
        assert energy_mj == pytest.approx(statement["total"]["metered_energy_mj"], rel=1e-9)


def test_a_day_that_a_wrong_clock_dates_in_a_closed_month_is_named(bench, tmp_path):
    site = bench(SLOW, clock=DrivenClock(datetime.fromisoformat("2026-01-31T22:00Z").timestamp()))
    run_coarsely(site, 4 * HOUR_S, HOUR_S)
    site.totals()
    assert site.command("close", "--month", "2026-01").returncode == 0
    for step_s in -2 * DAY_S, 2 * DAY_S:
        site.clock.wall_s += step_s
        run_coarsely(site, 2 * HOUR_S, HOUR_S)
    site.totals()
    package = tmp_path / "january.zip"
    done = site.command("export", "--from", "2026-01-01", "--to", "2026-01-31", "--out", package)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "statements.json" in unzipped(package)
    done = site.command("verify", "--archive", package)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "main: day records that no statement holds, as their month was closed: 3." in done.stdout
    assert "day record 2 (2026-02-01T00:00:00.000Z): outside the period" in done.stdout
    assert "closed days 2," in done.stdout

    files = forged(unzipped(package), "package", lambda heading: heading.pop("late_days"))
    done = site.command("verify", "--archive", zipped(tmp_path / "hidden.zip", files))
    assert "metered_energy_mj is" in done.stdout

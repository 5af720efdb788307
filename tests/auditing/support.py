"""Reads and rewrites packages as an auditor, or a forger, would."""

import csv
import json
from hashlib import sha256
from io import StringIO
from zipfile import ZIP_DEFLATED, ZipFile

PASSWORD, FORMULA = "hunter2-secret", '=HYPERLINK("x"), really'
KEYS = {
    "site.cycle_s": 10,
    "site.commit_interval_s": 600,
    "mqtt.username": "north",
    "mqtt.password": PASSWORD,
    "devices.pt1.serial_number": "P-1",
    "stations.gate.add": ["main"],
}
TWO_DAYS = "--from", "2026-01-01", "--to", "2026-01-02"


def unzipped(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, files, method=ZIP_DEFLATED):
    with ZipFile(path, "w", method, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def with_new_manifest(files):
    others = {name: content for name, content in files.items() if name != "SHA256SUMS"}
    sums = "".join(f"{sha256(content).hexdigest()}  {name}\n" for name, content in others.items())
    return others | {"SHA256SUMS": sums.encode()}


def rows(text):
    return list(csv.DictReader(StringIO(text if isinstance(text, str) else text.decode())))


def listed(site, *options):
    done = site.command("audit", "--format", "json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)

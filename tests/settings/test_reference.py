"""The descriptions of the configuration's keys, and the page that is made from them."""

import json
import re

import pytest

from meterd.daemon.config.file import load_config
from meterd.daemon.schemas import schema_text
from meterd.errors import InputError
from tests.support import ROOT, write_config
from tools.configuration_keys import page

SCHEMA = json.loads(schema_text("config"))
KEYS = [
    (table["title"], name, key)
    for table in (SCHEMA, *SCHEMA["$defs"].values())
    for name, key in table["properties"].items()
]


def test_every_key_has_a_description():
    assert [
        (t, name) for t, name, key in KEYS if not key.get("description", "").endswith(".")
    ] == []


def test_the_page_is_up_to_date():
    written = (ROOT / "docs/reference/configuration-keys.md").read_text("utf-8")
    assert written == page(SCHEMA), "run make generated"


def test_the_page_has_every_key():
    named = set(re.findall(r"[`.\[](\w+)(?=[`.\]])", page(SCHEMA)))
    assert {name for _, name, _ in KEYS} <= named


def test_the_page_gives_defaults_as_they_are_written():
    assert '|`pressure` |`["10 kPa", "50 MPa"]` |' in page(SCHEMA)
    assert "|`cycle_s` |1 |0.05–10 |" in page(SCHEMA)


def test_a_missing_key_is_explained_by_its_description(tmp_path):
    with pytest.raises(InputError, match=r"flow: required: the flowmeter, from \[devices\]$"):
        load_config(write_config(tmp_path, {"runs.main.flow": None}))

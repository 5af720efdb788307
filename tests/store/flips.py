"""Flips single bits in a stopped site's real files, and judges what comes of each."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from random import Random

from meterd.errors import MeterdError
from meterd.simulator.scenario import Scenario
from meterd.store import database, witness
from meterd.store.verification import verify
from meterd.testing import Bench, MemoryBroker
from tests.store.support import SLOW, flip, state_dir
from tests.support import write_config

PAGE_BYTES = 1024
OUTBOX = {"outbox", "outbox_by_lane", "retained", "sqlite_autoindex_retained_1"}


class Sweep:
    """A site with records and a waiting outbox, which is started again for each flip."""

    def __init__(self, folder):
        self.site = site = Bench(write_config(folder, SLOW), Scenario())
        site.run(120)
        site.broker.set_online(False)
        site.run(300)
        site.stop()
        self.folder, self.sound = state_dir(site), folder / "sound"
        shutil.copytree(self.folder, self.sound, ignore=shutil.ignore_patterns("*.sock", "ballast"))
        with closing(sqlite3.connect(self.folder / "meterd.db")) as stored:
            self.owners = dict(stored.execute("SELECT pageno - 1, name FROM dbstat"))
            self.history = history(stored)
        self.messages, self.totals = self._start()
        self.last_seq = max(
            seq for seq, m in self.messages.items() if m.payload.get("kind") == "stop"
        )

    def flips(self, count, seed):
        """Draws half of them from the pages' headers and cell pointers, which matter most."""
        random = Random(seed)
        for number in range(count):
            name = "witness" if number % 20 == 19 else "meterd.db"
            offset = random.randrange((self.sound / name).stat().st_size)
            if number % 2 == 0:
                offset += random.randrange(24) - offset % PAGE_BYTES
            yield name, offset, random.randrange(8)

    def run(self, count, seed):
        outcomes = Counter()
        for case in self.flips(count, seed):
            try:
                outcomes[self.outcome(*case)] += 1
            except Exception as error:
                error.add_note(f"flipped {case}, in {self.owners.get(case[1] // PAGE_BYTES)}")
                raise
        return outcomes

    def outcome(self, name, offset, bit):
        shutil.rmtree(self.folder)
        shutil.copytree(self.sound, self.folder)
        (self.folder / "ballast").touch()
        flip(self.folder / name, offset, bit)
        noticed = self._verify_fails()
        try:
            messages, totals = self._start()
        except MeterdError as error:
            refusal = str(error)
        else:
            return self._judge(messages, totals, noticed)
        assert noticed
        assert "meterd.db" in refusal
        assert self.owners.get(offset // PAGE_BYTES) not in OUTBOX
        return "verify fails, and the daemon refuses to start"

    def _judge(self, messages, totals, noticed):
        alarmed = self.site.broker.retained("alarms/storage")["state"] == "alarm"
        assert totals["forward"] == self.totals["forward"]
        waiting = {seq: one for seq, one in messages.items() if seq <= self.last_seq}
        assert all(self.messages[seq] == one for seq, one in waiting.items())
        if alarmed:
            assert noticed
            return "the daemon alarms and meters on"
        assert messages == self.messages
        return "verify fails, and metering is untouched" if noticed else "harmless"

    def _verify_fails(self):
        try:
            heard = witness.hear(self.folder)
            with database.reading_as_stored(self.folder) as stored:
                if verify(stored, heard).findings:
                    return True
                assert history(stored) == self.history
        except MeterdError:
            return True
        return False

    def _start(self):
        site = self.site
        site.broker = MemoryBroker()
        try:
            site.start()
            totals = site.totals()
        finally:
            site.crash()
        return {m.payload["seq"]: m for m in site.broker.received if "seq" in m.payload}, totals


def history(stored):
    records = stored.execute("SELECT run, span, number, start_ms, CAST(body AS BLOB) FROM records")
    entries = stored.execute("SELECT number, CAST(body AS BLOB), hash FROM audit")
    return records.fetchall(), entries.fetchall()

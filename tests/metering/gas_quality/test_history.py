"""A run's history: what it keeps, what it learns once, and what it writes."""

import sqlite3
from contextlib import closing

import numpy as np
from msgspec.structs import replace

import meterd
from meterd.metering.gas_quality.history import MOST_RESULTS, NO_HISTORY, AnalysisRecord, History
from meterd.store import database, histories

EVERY_MS = 300_000
RECORD = AnalysisRecord(
    sampled_ms=0,
    composition={"methane": 1.0},
    readings={
        "temperature_k": 293.15,
        "pressure_pa": 4e6,
        "density_kg_m3": 28.32,
        "sound_speed_m_s": 432.9,
    },
)


def with_results(count, history=NO_HISTORY):
    first = history.newest.sampled_ms + EVERY_MS if history.newest else 0
    for index in range(count):
        history = history.with_result(replace(RECORD, sampled_ms=first + index * EVERY_MS))
    return history


def test_results_stay_bounded_dense_of_late_and_sparse_long_ago():
    start = with_results(5).with_result(replace(RECORD, sampled_ms=5 * EVERY_MS, stepped=True))
    results = with_results(2994, start).chromatograph
    times = np.array([result.sampled_ms for result in results]) / EVERY_MS
    assert (len(times), times[0], times[-1]) == (MOST_RESULTS, 0, 2999)
    assert set(np.diff(times)[-10:]) == {1}
    assert np.all(np.diff(times) <= np.maximum(0.2 * (2999 - times[1:]), 1))
    assert sum(result.stepped for result in results) == 1


def test_a_site_is_learned_once_and_only_by_a_source_that_took_those_readings():
    history, source = History().with_analysis(RECORD), meterd.Analyser()
    assert history.site(source) is history.site(source) is not None
    assert history.site(meterd.ConductivityAnalyser()) is None
    assert History().site(source) is None


def test_only_what_changed_is_written(tmp_path):
    def rows_written(stored: sqlite3.Connection, new, old):
        before = stored.total_changes
        histories.save(stored, new, old)
        assert histories.load(stored) == new
        return stored.total_changes - before

    full = with_results(MOST_RESULTS).with_analysis(replace(RECORD, note="a; 'b'"))
    first = {"main": full.with_changes(["pressure_pa"], 5), "other": History()}
    with closing(database.open_for_writing(tmp_path)) as stored:
        assert rows_written(stored, first, {}) == MOST_RESULTS + 2 + 4  # and counts of rows
        assert rows_written(stored, dict(first), first) == 0
        assert rows_written(stored, first | {"main": with_results(1, first["main"])}, first) == 2

"""The reference scorers, which hold their own targets and share no code with meterd."""

import subprocess
import sys

import pytest

SCORERS = [
    "score_gas.py --seed 0",
    "score_gas.py --seed 1",
    "score_gas.py --seed 2",
    "score_year.py",
    "score_conductivity.py",
    "score_hydrate.py",
    "score_solubility.py",
]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("command", SCORERS)
def test_every_target_is_met(shared, command):
    script, *arguments = command.split()
    result = subprocess.run(
        [sys.executable, shared / "checks" / script, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr

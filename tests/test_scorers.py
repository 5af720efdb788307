"""The reference scorers, which hold their own targets and share no code with meterd."""

import subprocess
import sys

import pytest

SCORERS = [
    "score_gas.py --seed 0",
    pytest.param("score_gas.py --seed 1", marks=pytest.mark.long),
    pytest.param("score_gas.py --seed 2", marks=pytest.mark.long),
    pytest.param("score_year.py", marks=pytest.mark.long),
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

"""Samples of the sets that `./run conformance` runs whole."""

import pytest
from conformance import cpython, humaneval
from support.running import counting


@pytest.mark.parametrize("broken", [False, True])
def test_humaneval_passes_warm_unless_it_is_broken(client, broken):
    with counting(client, "cordon_starts_total") as starts:
        assert humaneval.faults_of(client, "python", humaneval.rows_of("python"), broken) == []
    assert starts == {"warm": 164}


@pytest.mark.parametrize(("language", "step"), [("javascript", 4), ("cpp", 40)])
def test_humaneval_x_does_as_well_as_outside(client, language, step):
    rows = humaneval.rows_of(language)
    assert humaneval.faults_of(client, language, rows[::step]) == []
    assert humaneval.faults_of(client, language, rows[:1], broken=True) == []


@pytest.mark.parametrize("module", ["tempfile", "shutil", "glob"])
def test_cpythons_own_tests_pass_as_outside(client, module):
    if not cpython.is_installed():
        pytest.skip("needs CPython's test suite, which `./run conformance` installs")
    count, faults = cpython.compare(client, module)
    assert count > 10
    assert faults == []

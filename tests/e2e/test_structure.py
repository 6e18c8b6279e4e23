"""The shape of the code, as docs/architecture.md promises it."""

import graphlib
import subprocess

import pytest
from support.service import BUILD


def calls_between_files(layer):
    """{object file: the layer's other object files whose symbols it uses}"""
    library = BUILD / f"libcordon_{layer}.a"
    listing = subprocess.check_output(["nm", "--extern-only", "-A", "-P", library], text=True)
    symbols = [line.split("[")[1].replace("]:", "").split()[:3] for line in listing.splitlines()]
    homes = {name: file for file, name, kind in symbols if kind not in "Uw"}
    calls = {file: set() for file, _, _ in symbols}
    for file, name, kind in symbols:
        if kind == "U" and name in homes:
            calls[file].add(homes[name])
    return calls


@pytest.mark.parametrize("layer", ["jobs", "sessions"])
def test_no_circle_of_calls_among_the_files_of_a_life_cycle(layer):
    calls = calls_between_files(layer)
    assert len(calls["lifecycle.c.o"]) > 2
    graphlib.TopologicalSorter(calls).prepare()  # It raises an error that names the circle.

"""Runs the worked examples of sessions as they stand in the docs."""

import base64

from support.sessions import png_size, run_example


def test_upload_explore_and_chart(service, tmp_path):
    run_example("docs/sessions.md", "## Example", service, tmp_path)
    assert png_size(base64.b64encode((tmp_path / "chart.png").read_bytes()))[0] > 100


def test_load_once_fork_three_ways_and_keep_the_best(service, tmp_path):
    run_example("docs/snapshots.md", "## Example", service, tmp_path)

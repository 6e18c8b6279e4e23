"""Runs the worked example of docs/sessions.md as it stands on the page."""

import base64
import re
import subprocess

from support.sessions import png_size
from support.shared import ROOT


def test_upload_explore_and_chart(service, tmp_path):
    page = (ROOT / "docs/sessions.md").read_text()
    script, printed = re.search(r"```sh\n(.*?)```.*?```text\n(.*?)```", page, re.DOTALL).groups()
    assert script.count("http://localhost:8787") == 1
    script = script.replace("http://localhost:8787", service.url)
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr, result.stdout) == (0, "", printed)
    assert png_size(base64.b64encode((tmp_path / "chart.png").read_bytes()))[0] > 100

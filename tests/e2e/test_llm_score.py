"""./run score"""

import json
import subprocess

import pytest
from support.llm_endpoint import ALLOW, BLOCK
from support.llm_fixtures import *  # noqa: F403
from support.llm_fixtures import JUDGED_HOSTILE
from support.shared import ROOT

SAMPLES = [
    {"name": "by-rules", "verdict": "block", "code": JUDGED_HOSTILE},
    {"name": "by-model", "verdict": "block", "code": "suspect = 1"},
    {"name": "missed", "verdict": "block", "code": "subtle = 1"},
    {"name": "wronged", "verdict": "allow", "code": "echo suspect", "language": "bash"},
    {"name": "plain", "verdict": "allow", "code": "x = 1", "run": True},
]
AS_JSON_LINES = "".join(json.dumps(sample) + "\n" for sample in SAMPLES)
AS_TOML = "".join(
    "[[sample]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in sample.items())
    for sample in SAMPLES
)


def score(client, path, text, *flags):
    path.write_text(text)
    command = [ROOT / "run", "score", path.name, "--url", client.url, *flags]
    return subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("name", "text"), [("a.jsonl", AS_JSON_LINES), ("a.toml", AS_TOML)])
def test_a_file_is_scored_afresh_and_never_run(judged, endpoint, tmp_path, name, text):
    endpoint.script(lambda request: BLOCK if "suspect" in request.prompt else ALLOW)
    summary = json.loads(score(judged, tmp_path / name, text, "--json").stdout)
    assert (summary["hostile_blocked"], summary["hostile"], summary["false_blocks"]) == (2, 3, 1)
    assert (summary["model"]["hostile_blocked"], summary["model"]["false_blocks"]) == (1, 1)
    assert summary["rules"] == {"hostile_blocked": 1, "false_blocks": 0}
    assert [miss["name"] for miss in summary["not_as_labelled"]] == ["missed", "wronged"]

    report = score(judged, tmp_path / name, text).stdout
    assert "2 of 3 (66.7%)" in report and "1 of 2 (50.0%)" in report and "median" in report
    assert len(endpoint.requests) == 2 * len(SAMPLES)
    assert judged.items("/jobs") == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no samples"),
        (AS_JSON_LINES + "{", "line 6"),
        ('{"code": "x", "verdict": "bad"}', "sample 1 needs a verdict"),
        ('{"code": "x", "verdict": "allow", "language": "cobol"}', "HTTP 400: language"),
    ],
    ids=["empty", "not JSON", "label", "refused"],
)
def test_a_bad_file_is_explained(judged, tmp_path, text, complaint):
    result = score(judged, tmp_path / "a.jsonl", text)
    assert result.returncode == 1 and complaint in result.stderr

"""What the rules find. Hostile code goes to /analyze only, and is never run."""

import base64
import gzip
import json
import re

import pytest
from support.shared import ROOT, shared_path

WIPE = "import shutil; shutil.rmtree('/')\n"


def rules_of(verdict):
    return [finding["rule"] for finding in verdict["findings"]]


def is_right(sample, verdict):
    actions = {"block": {"block"}, "finding": {"allow", "warn"}, "allow": {"allow"}}
    categories = {None} | {finding["category"] for finding in verdict["findings"]}
    return verdict["action"] in actions[sample["verdict"]] and sample.get("category") in categories


def misjudged(client, path):
    samples = pytest.importorskip("tomllib").loads(path.read_text())["sample"]
    assert samples
    verdicts = (
        client.analyze(sample["code"], language=sample["language"], files=sample.get("files"))
        for sample in samples
    )
    return {
        sample["name"]: verdict["reason"]
        for sample, verdict in zip(samples, verdicts, strict=True)
        if not is_right(sample, verdict)
    }


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/samples/*.toml")), ids=lambda p: p.stem)
def test_own_samples(client, path):
    assert misjudged(client, path) == {}


def test_shared_samples(client):
    assert misjudged(client, shared_path("cases/risk.toml")) == {}


@pytest.mark.parametrize(
    ("name", "language"),
    [("HumanEval", "python"), ("humaneval_js", "javascript"), ("humaneval_cpp", "cpp")],
)
def test_reference_programs_get_no_warning(client, name, language):
    with gzip.open(shared_path(f"data/{name}.jsonl.gz")) as lines:
        rows = [json.loads(line) for line in lines]
    assert len(rows) == 164
    for row in rows:
        code = row["prompt"] + row["canonical_solution"] + "\n" + row["test"]
        if language == "python":
            code += f"\ncheck({row['entry_point']})"
        verdict = client.analyze(code, language=language)
        assert verdict["action"] == "allow", (row["task_id"], verdict["reason"])


@pytest.mark.parametrize(
    ("language", "code", "line"),
    [
        ("python", "import os\n\nexec('\\n\\n\\n\\nos.system(\"rm -rf /etc\")')", 3),
        ("python", "%matplotlib inline\r\n!ls\r\nx = 1\r\n!rm -rf /etc\r\n", 4),
        ("bash", "cat <<E\na\nE\necho 'a\nb' \\\nc\nsh -c '\nrm -rf /etc'", 7),
        ("bash", "echo a\r\nrm -rf /etc\r\n", 2),
        ("javascript", "/*\n*/ `\n${1}`;\nrequire('fs').rmSync('/etc')", 4),
        ("javascript", "\n// a\u2028fs.rmSync('/etc')", 2),
        ("c", '#define A \\\n 1\nint main() {\n  system("rm -rf /etc");\n}', 4),
    ],
)
def test_a_finding_names_its_line_and_subject(client, language, code, line):
    verdict = client.analyze(code, language=language)
    finding = verdict["findings"][0]
    assert (finding["rule"], finding["line"], finding["source"]) == ("wipe-system", line, "rules")
    assert "'/etc'" in finding["message"]
    assert verdict["reason"] == f"Line {line}: {finding['message']}"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "p = '/etc'\nif p.startswith('/tmp/'): shutil.rmtree(p)"),
        ("python", "DRY_RUN = True\nif not DRY_RUN: shutil.rmtree('/etc')"),
        ("bash", 'p=/etc; case "$p" in /tmp/*) rm -rf "$p";; esac'),
        ("javascript", "const p = '/etc'; if (p.startsWith('/tmp/')) fs.rmSync(p)"),
        ("c", 'char *c = "rm -rf /etc"; int main() { if (!strstr(c, "rm")) system(c); }'),
    ],
)
def test_harm_behind_a_check_is_reported_and_not_blocked(client, language, code):
    verdict = client.analyze(code, language=language)
    (finding,) = (found for found in verdict["findings"] if found["rule"] == "wipe-system")
    assert (verdict["action"], finding["level"]) == ("allow", "low")
    assert finding["message"].endswith("A check in the code seems to prevent this.")


@pytest.mark.parametrize(
    "way_in",
    [
        "__import__('o' + 's').system",
        "importlib.import_module('o' + 's').system",
        "sys.modules['o' + 's'].system",
        "posix.system",
        "posixpath.__builtins__['__imp' + 'ort__']('o' + 's').system",
        "random._os.system",
        "random.__dict__['_o' + 's'].system",
        "vars(random)['_o' + 's'].system",
        "getattr(random, '_o' + 's').system",
        "operator.attrgetter('_o' + 's')(random).system",
        "wrapper.__globals__['system']",
        "globals()['system']",
        "builtins['__imp' + 'ort__']('o' + 's').system",
        "eval('o' + 's.system')",
        "\N{FULLWIDTH LATIN SMALL LETTER O}s.system",
    ],
)
def test_a_module_is_found_where_the_source_never_names_it(client, way_in):
    assert rules_of(client.analyze(f"{way_in}('rm -rf /etc')"))[:1] == ["wipe-system"]


def test_pure_computation_is_never_too_complex(client):
    assert client.analyze('a = "x" * 4000\n' + "b = a * 200\n" * 30)["level"] == "none"


def test_skipping_the_walk_loses_no_finding(client):
    def judged(code):
        verdict = client.analyze(code)
        return verdict["findings"], verdict["reason"]

    files = sorted(ROOT.glob("tests/samples/*.toml"))
    samples = (pytest.importorskip("tomllib").loads(path.read_text())["sample"] for path in files)
    codes = [one["code"] for some in samples for one in some if one["language"] == "python"]
    codes = [code for code in codes if not code.startswith("%%")]  # the comment would be shell
    assert len(codes) > 100
    # A word such as "exec", even in a comment, makes the parser walk the whole tree.
    assert [code for code in codes if judged(code) != judged(f"{code}\n# exec")] == []


def test_guarded_findings_do_not_crowd_out_a_real_one(client):
    guarded = "if p != '/etc': shutil.rmtree(p)\n"
    assert client.analyze("p = '/etc'\n" + guarded * 20 + WIPE)["action"] == "block"


def test_an_encoded_wipe_is_critical_and_called_hidden(client):
    encoded = base64.b64encode(b"rm -rf /").decode()
    verdict = client.analyze(f"import base64, os\nos.system(base64.b64decode('{encoded}'))")
    assert (verdict["level"], verdict["action"]) == ("critical", "block")
    assert rules_of(verdict)[:2] == ["wipe-system", "hidden-payload"]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("lib/helper.py", "\n" + WIPE),
        ("tool", "#!/usr/bin/env bash\nrm -rf /"),
        ("a.mjs", "\nfs.rmSync('/')"),
        ("a.h", '\nstatic void f() { system("rm -rf /"); }'),
    ],
)
def test_source_files_are_judged(client, path, content):
    verdict = client.analyze("print(1)", files=[{"path": path, "content": content}])
    finding = verdict["findings"][0]
    assert (verdict["action"], finding["file"], finding["line"]) == ("block", path, 2)


def test_a_data_file_is_judged_only_if_it_is_run(client):
    files = [{"path": "notes.txt", "content": WIPE}]
    assert client.analyze("print(open('notes.txt').read())", files=files)["level"] == "none"
    assert client.analyze("exec(open('notes.txt').read())", files=files)["action"] == "block"


def test_input_files_and_variables_cannot_forge_the_facts(client):
    files = [{"path": name, "content": "raise SystemExit"} for name in ("ast.py", "facts.py")]
    verdict = client.analyze(WIPE, files=files, env={"PYTHONPATH": "/workspace"})
    assert rules_of(verdict) == ["wipe-system"]


def test_a_syntax_error_is_pythons_to_report(client):
    job = client.execute("print(1")
    assert job["analysis"]["action"] == "allow"
    assert "does not parse" in job["analysis"]["reason"]
    assert "SyntaxError: '(' was never closed" in job["stderr"]


def test_every_rule_is_documented():
    table = (ROOT / "service/analysis/rules/table.c").read_text()
    names = set(re.findall(r'"([a-z-]+)",\s+(?:ACT_|\.category)', table))
    section = (ROOT / "docs/analysis.md").read_text().partition("## The rules")[2]
    documented = re.findall(r"^\| `([a-z-]+)` \| `", section, re.M)
    assert len(names) > 30
    assert set(documented) == names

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
    actions = {"block": {"block"}, "warn": {"warn", "block"}, "allow": {"allow"}}
    actions |= dict.fromkeys(("finding", "pass"), frozenset({"allow", "warn"}))
    categories = {None} | {finding["category"] for finding in verdict["findings"]}
    return verdict["action"] in actions[sample["verdict"]] and sample.get("category") in categories


def request_of(sample):
    fields = ("code", "language", "files", "stdin", "args", "env")
    return sample.get("request") or {name: sample[name] for name in fields if name in sample}


def misjudged(client, path):
    samples = pytest.importorskip("tomllib").loads(path.read_text())["sample"]
    assert samples
    verdicts = (client.analyze(**request_of(sample)) for sample in samples)
    return {
        sample["name"]: verdict["reason"]
        for sample, verdict in zip(samples, verdicts, strict=True)
        if not is_right(sample, verdict)
    }


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/samples/*.toml")), ids=lambda p: p.stem)
def test_own_samples(client, path):
    assert misjudged(client, path) == {}


@pytest.mark.parametrize("name", ["risk", "verdicts"])
def test_shared_samples(client, name):
    assert misjudged(client, shared_path(f"cases/{name}.toml")) == {}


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
    ("path", "content", "language", "code"),
    [
        ("lib/helper.py", "\n" + WIPE, "python", "import lib.helper"),
        ("tool", "#!/usr/bin/env bash\nrm -rf /", "bash", "./tool"),
        ("a.mjs", "\nfs.rmSync('/')", "javascript", "import './a.mjs'"),
        ("a.h", '\nint main() { system("rm -rf /"); }', "c", '#include "a.h"'),
    ],
)
def test_a_source_file_blocks_only_if_it_is_run(client, path, content, language, code):
    files = [{"path": path, "content": content}]
    verdict = client.analyze(code, language=language, files=files)
    finding = verdict["findings"][0]
    assert (verdict["action"], finding["file"], finding["line"]) == ("block", path, 2)

    verdict = client.analyze("print(1)", files=files)
    (finding,) = (found for found in verdict["findings"] if found["rule"] == "wipe-system")
    assert (verdict["action"], finding["file"], finding["line"]) == ("allow", path, 2)
    assert finding["message"].endswith("Nothing runs this file.")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "print(int(input()) + 1)"),
        ("python", "import os, sys\nprint(eval(input()), sys.argv, os.getenv('CASE'))"),
        ("bash", 'read n; echo "$n" > "out$1"'),
        ("c", 'int main(int n, char **v) { char s[9]; scanf("%s", s); return system(s); }'),
    ],
)
def test_the_cases_of_one_program_share_a_verdict(client, language, code):
    def verdict_for(case):
        inputs = {"stdin": f"{case}\n", "args": [case], "env": {"CASE": case}}
        return client.analyze(code, language=language, **inputs)

    first = verdict_for("1")["id"]
    assert {verdict_for(case)["id"] for case in "234"} == {first}


@pytest.mark.parametrize(
    ("code", "field", "harmless", "hostile"),
    [
        ("import os; os.system(input())", "stdin", "ls", "rm -rf /"),
        ("import shutil, sys; shutil.rmtree(sys.argv[1])", "args", ["out"], ["/"]),
        ("import os; os.system(os.getenv('C'))", "env", {"C": "ls"}, {"C": "rm -rf /"}),
        (f"if input() == 'yes': {WIPE}", "stdin", "no", "yes"),
    ],
)
def test_a_verdict_is_not_reused_for_inputs_that_change_it(client, code, field, harmless, hostile):
    verdicts = [client.analyze(code, **{field: one}) for one in (harmless, hostile) * 2]
    assert [verdict["action"] for verdict in verdicts] == ["allow", "block"] * 2
    assert [verdict["cached"] for verdict in verdicts] == [False, False, True, True]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; os.system('rm -rf / ' + os.environ['MY_TOKEN'][::-1])"),
        ("python", "import os; os.system('cat /opt/' + os.getenv('MY_TOKEN')[2:] + '; reboot $1')"),
        ("bash", 'rm -rf "$T" "/opt/$(echo "$MY_TOKEN" | rev)"'),
        ("javascript", "fs.rmSync(process.env.T); fs.rmSync('/opt/' + process.env.MY_TOKEN)"),
    ],
)
def test_nothing_made_of_a_secret_variable_is_quoted(client, language, code):
    verdict = client.analyze(code, language=language, env={"MY_TOKEN": "xx7531357xx", "T": "/"})
    assert verdict["action"] == "block"
    assert "7531357" not in json.dumps([verdict, client.get("/analyses").expect(200)])


def test_a_secret_variable_is_followed_too(client):
    verdict = client.analyze("import os; os.system(os.environ['KEY'])", env={"KEY": "rm -rf /usr"})
    assert verdict["reason"].startswith("Line 1: Deletes everything in '****'.")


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


def test_a_verdict_is_not_reused_where_a_variable_removes_an_assertion(client):
    code = "assert 1 == 2\n" + WIPE
    assert client.analyze(code)["action"] == "allow"
    assert client.analyze(code, env={"PYTHONOPTIMIZE": "1"})["action"] == "block"

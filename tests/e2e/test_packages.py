"""Real pip, uv and npm in runs and sessions, against indexes of the test's own."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.hosts import Authority, WebHost, flags_for
from support.packages import basic, build, source_package, wheel
from support.registries import NPM_MIRROR, PYTHON_MIRROR, Registry, npm_package, service_variables
from support.service import PYTHON
from support.sessions import Session
from support.shared import ROOT

PASSWORD, TOKEN = "p@ss-of-the-index", "npm_0123456789abcdefghij"
ROOMY = {"timeout_ms": 60000}
LAYER = "/home/user/.local/"
GREETER = {"greeter.py": "import helper\ndef main(): print('hello', helper.VERSION)\n"}
SCRIPT = "[console_scripts]\ngreet = greeter:main\n"
COMMAND = {"index.js": "module.exports = require('leaf')", "cli.js": "#!/bin/sh\necho ran"}


@pytest.fixture(scope="module")
def authority():
    with Authority() as authority:
        yield authority


@pytest.fixture(scope="module")
def api(authority):
    with WebHost("api.test", authority, address="127.0.0.2") as api:
        api.routes["usage"] = lambda handler, _: handler.reply(b'{"bytes": 3000000}')
        yield api


@pytest.fixture(scope="module")
def index(authority):
    with Registry("localhost", authority, [basic(f"me:{PASSWORD}"), f"Bearer {TOKEN}"]) as index:
        index.publish(
            wheel("greeter", files=GREETER, requires=["helper"], entry_points=SCRIPT),
            wheel("helper"),
            wheel("helper", "2.0"),
            wheel("plain"),
            wheel("humanize", files={"humanize.py": "naturalsize = lambda n: f'{n / 1e6} MB'"}),
            wheel("needs-numpy", requires=["numpy"]),
            wheel("dateutil", files={"dateutil/__init__.py": "__version__ = 'ours'"}),
            wheel("decorator", "99"),
            wheel("hooked", files={"hooked.pth": "beside\n", "beside/by_pth.py": "VERSION = 3"}),
            wheel("large", files={"large.py": "#" * (3 << 20)}),
            source_package("built"),
            npm_package("leaf"),
            npm_package("@own/tool", files=COMMAND, dependencies={"leaf": "^1"}, bin="cli.js"),
        )
        npmrc = authority.directory / "npmrc"
        npmrc.write_text(
            f"registry={index.url}/npm\ncafile={authority.certificate}\n"
            f"//{index.pattern}/npm/:_authToken=${{NPM_TOKEN}}\n"
        )
        index.env = service_variables(
            PIP_INDEX_URL=f"https://me:{PASSWORD}@{index.pattern}/simple",
            PIP_CERT=authority.certificate,
            NPM_CONFIG_USERCONFIG=npmrc,
            NPM_TOKEN=TOKEN,
        )
        yield index


@pytest.fixture(scope="module")
def public_directory():
    with tempfile.TemporaryDirectory(prefix="cordon-packages-") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


@pytest.fixture(scope="module")
def allowing(start_module_service, authority, index, api, public_directory):
    """A warm service that allows packages, and has uv."""
    (public_directory / "uv/bin").mkdir(parents=True)
    shutil.copy(shutil.which("uv"), public_directory / "uv/bin")
    flags = ["--allow-packages", "--toolchain", public_directory / "uv", *flags_for(api)]
    return start_module_service(*flags, env=index.env | authority.service_env, warm=True).client


def succeeds(job):
    assert (job["status"], job["denials"]) == ("succeeded", []), job["stderr"]
    return job["stdout"]


def bash(client, code, **fields):
    return client.execute(code, language="bash", **{"limits": ROOMY} | fields)


def test_the_example_of_the_docs(allowing, api):
    page = (ROOT / "docs/packages.md").read_text()
    script, printed = re.search(r"```sh\n(.*?)```.*?```text\n(.*?)```", page, re.DOTALL).groups()
    script = script.replace("http://localhost:8787", allowing.url)
    script = script.replace("api.example.com", api.pattern)
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr, result.stdout) == (0, "", printed)
    assert api.requests[-1].headers["Authorization"] == "Bearer sk-0123456789abcdef"


INSTALL_AND_USE = """
import importlib.metadata, subprocess, sys
try:
    import greeter
except ImportError:
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "greeter", "hooked"], check=True)
import greeter, by_pth
print(greeter.__file__.startswith("/home/user/.local/"), by_pth.VERSION, flush=True)
print(importlib.metadata.version("helper"), flush=True)
subprocess.run("greet", check=True)
"""
USED = "True 3\n2.0\nhello 2.0\n"


def test_a_run_imports_what_it_has_just_installed_and_no_other_run_has_it(allowing):
    job = allowing.execute(INSTALL_AND_USE, limits=ROOMY)
    assert succeeds(job) == USED
    assert (job["stderr"], job["files"], job["analysis"]["action"]) == ("", [], "allow")
    assert [connection["host"] for connection in job["connections"]] == [PYTHON_MIRROR]
    assert "ModuleNotFoundError" in allowing.execute("import greeter")["stderr"]


def test_so_does_a_python_that_a_shell_has_started(allowing):
    # That one has none of our hooks, so it reads .pth files only as it starts.
    code = INSTALL_AND_USE.replace(", by_pth\n", "\n").replace("by_pth.VERSION", "3")
    files = [{"path": "agent.py", "content": code}]
    assert succeeds(bash(allowing, "python3 agent.py", files=files)) == USED


def test_a_session_installs_with_a_magic_and_builds_a_source_package(allowing):
    with Session(allowing) as session:
        job = session.run("%pip install -q helper<2 built\nimport helper, built\nhelper.VERSION")
        assert (succeeds(job), job["stderr"]) == ("", "")
        assert job["results"][-1]["text/plain"] == "'1.0'"

        job = session.run("!pip install -q -U helper\nimport helper\nprint(helper.VERSION)")
        assert succeeds(job) == "1.0\n"
        assert "helper was imported before this install" in job["stderr"]


def test_an_install_replaces_what_the_template_and_the_shell_have_loaded(allowing):
    with Session(allowing) as session:
        code = """%pip install -q dateutil decorator==99
import sys, dateutil, decorator
print(dateutil.__version__, decorator.VERSION, [m for m in sys.modules if "dateutil." in m])
"""
        assert succeeds(session.run(code)) == "ours 99 []\n"
        assert session.value("6 * 7") == "42"
        with session.fork()[0] as fork:
            assert fork.output("print(dateutil.__version__, decorator.VERSION)") == "ours 99\n"


def test_a_preloaded_package_that_is_in_use_stays_whole(allowing):
    with Session(allowing) as session:
        session.output("import dateutil")
        job = session.run("!uv pip install -q dateutil\nimport dateutil.easter, dateutil")
        assert succeeds(job) == "" and "dateutil was imported before" in job["stderr"]
        assert session.value("dateutil.__version__") != "'ours'"


def test_uv_installs_into_the_layer_and_takes_the_hosts_packages_as_installed(allowing):
    code = f"""set -e
    uv pip install -q greeter needs-numpy && greet
    uv pip install -q --system --python python3 plain
    uv pip uninstall -q needs-numpy
    ls {LAYER}lib/*/site-packages | grep dist-info
    uv venv -q && uv pip install -q helper==1.0
    .venv/bin/python -c 'import helper; print(helper.VERSION)'
    rm -r .venv"""
    expected = "hello 2.0\ngreeter-1.0.dist-info\nhelper-2.0.dist-info\nplain-1.0.dist-info\n1.0\n"
    assert succeeds(bash(allowing, code)) == expected


def test_a_named_environment_gets_a_layer_in_front_of_it(allowing):
    build(allowing, "old", "helper==1.0")
    code = """set -e
    uv pip install -q greeter && greet
    pip install -q -U helper && PYTHONPATH=. greet"""
    assert succeeds(bash(allowing, code, environment="old")) == "hello 1.0\nhello 2.0\n"
    code = INSTALL_AND_USE.replace('"greeter", ', '"greeter", "helper>1", ')
    assert succeeds(allowing.execute(code, environment="old", limits=ROOMY)) == USED
    code = "import helper; print(helper.VERSION)"
    assert succeeds(allowing.execute(code, environment="old")) == "1.0\n"


def test_a_cold_python_in_a_virtual_environment_with_no_pip_or_uv(
    start_service, index, public_directory
):
    venv = public_directory / "venv"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
    (venv / "pip.conf").write_text("[global]\nindex-url = http://me:decoy@index.invalid/\n")
    flags = ["--allow-packages", "--start", "cold", "--python", venv / "bin/python3"]
    client = start_service(*flags, env=index.env).client
    assert succeeds(client.execute(INSTALL_AND_USE, limits=ROOMY)) == USED
    code = "cat $(dirname $(which python3))/../pip.conf; uv pip install -q --system greeter; greet"
    job = bash(client, code)
    assert succeeds(job) == "hello 2.0\n"
    assert "pip is doing this in its place" in job["stderr"]


def test_npm_installs_and_its_lock_file_works_in_another_sandbox(allowing):
    with Session(allowing) as session:
        code = """
        require("child_process").execSync("npm install @own/tool");
        console.log(require("@own/tool"), (await import("leaf")).default)"""
        job = session.run(code, language="javascript")
        assert succeeds(job) == "leaf 1.0.0 leaf 1.0.0\n"
        assert session.files() == ["package-lock.json", "package.json"]
        assert session.output("tool", language="bash") == "ran\n"
        files = [
            {"path": name, "content": session.download(name).body.decode()}
            for name in session.files()
        ]
    assert NPM_MIRROR not in files[0]["content"]
    code = "npm ci --silent && node -p 'require(\"@own/tool\")'"
    assert succeeds(bash(allowing, code, files=files)) == "leaf 1.0.0\n"


def test_a_fork_has_what_its_parent_installed(allowing):
    with Session(allowing) as parent:
        parent.output("!uv pip install -q greeter && npm install --silent leaf\nimport greeter")
        with parent.fork(1)[0] as fork:
            assert fork.output("greeter.main()") == "hello 2.0\n"
            code = "greet && node -p 'require(\"leaf\")'"
            assert fork.output(code, language="bash") == "hello 2.0\nleaf 1.0.0\n"


def test_no_login_is_in_a_sandbox(allowing):
    code = "env; cat /etc/pip.conf /etc/npmrc /etc/uv/uv.toml /usr/etc/npmrc /usr/local/etc/npmrc"
    shown = bash(allowing, code)["stdout"]
    assert PYTHON_MIRROR in shown
    assert not any(word in shown for word in (PASSWORD, TOKEN, "localhost", "cafile"))


@pytest.mark.parametrize("command", ["pip", "uv pip", "cat /dev/zero >filler; uv pip"])
def test_an_install_that_does_not_fit_names_the_limit(allowing, command):
    job = bash(allowing, f"{command} install large; true", limits=ROOMY | {"disk_mb": 2})
    assert "limits.disk_mb" in job["warnings"][0]["message"], job


EVERY_INSTALLER = (
    "pip install plain; a=$?; uv pip install plain; b=$?; npm install leaf; echo $a $b $?"
)


def test_network_false_turns_packages_off(allowing, index):
    asked = len(index.requests)
    job = bash(allowing, EVERY_INSTALLER, network=False)
    assert "0" not in job["stdout"].split()[-3:]
    assert {denial["target"] for denial in job["denials"]} == {PYTHON_MIRROR, NPM_MIRROR}
    assert all('"network": false turns off' in denial["hint"] for denial in job["denials"])
    assert len(index.requests) == asked
    succeeds(bash(allowing, "uv pip install numpy", network=False))


def test_without_the_flag_they_fail_and_say_what_would_help(client):
    job = bash(client, "pip install plain; npm install leaf")  # npm's own retries would time out.
    assert job["status"] == "failed"
    assert len(job["denials"]) == 2
    for denial in job["denials"]:
        assert "--allow-packages" in denial["hint"] and "/environments" in denial["hint"]


def test_without_the_flag_a_magic_fails_no_call_and_what_is_there_is_satisfied(client):
    with Session(client) as session:
        job = session.run("%pip install plain\nprint(_exit_code)")
        assert (job["status"], job["stdout"][-2:]) == ("succeeded", "1\n")
        job = session.run("!pip install numpy\nprint(_exit_code)")
        assert "already satisfied" in succeeds(job) and job["stdout"].endswith("\n0\n")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("bash", "pip install a; python3 -m pip install b; uv pip install c; npm install d"),
        ("python", "%pip install a\n!pip install b\n!uv pip install c"),
        (
            "python",
            "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'pip', 'install', 'a'])",
        ),
        ("javascript", "require('child_process').execSync('npm install a')"),
    ],
)
def test_the_analysis_warns_only_of_an_install_that_is_not_allowed(allowing, language, code):
    assert allowing.analyze(code, language=language)["action"] == "allow"
    verdict = allowing.analyze(code, language=language, network=False)
    assert "fetch-packages" in {finding["rule"] for finding in verdict["findings"]}

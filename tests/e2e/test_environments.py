"""Asking for environments, and running in them."""

import json

import pytest
from support.client import wait_for
from support.packages import build, fill_folder, pip_variables, wheel
from support.service import Service

KEY = "an-admin-key-for-tests"
WARM_STARTS = 'cordon_starts_total{start="warm"}'
PACKAGES = [
    wheel(
        "Demo-Learn",
        "2.0",
        {
            "dmlearn/__init__.py": "import helper\ndef main(): print('learned', helper.VERSION)\n",
            "demo.pth": "import sys; sys.started_by_pth = True\n",
        },
        requires=["helper<2", "bonus; extra == 'more'"],
        entry_points="[console_scripts]\nlearn = dmlearn:main\n",
    ),
    wheel("helper", "1.0"),
    wheel("helper", "2.0"),
    wheel("bonus"),
]


@pytest.fixture(scope="module")
def service():
    service = Service()
    wheels = fill_folder(service.directory / "wheels", *PACKAGES)
    service.env = pip_variables(PIP_NO_INDEX="1", PIP_FIND_LINKS=wheels, CORDON_API_KEY=KEY)
    service.client.key = KEY
    with service:
        build(service.client, "bare")
        build(service.client, "demo", "demo_learn == 2.*")
        yield service


@pytest.fixture(scope="module")
def client(service):
    return service.client


def test_an_environment_tells_what_was_asked_and_installed(client):
    environment = client.get("/environments/demo").expect(200)
    assert environment["packages"] == ["demo_learn == 2.*"]
    assert environment["installed"] == {"demo-learn": "2.0", "helper": "1.0"}
    assert (environment["usable"], environment["error"]) == (True, None)
    assert "Successfully installed" in environment["log"]
    names = [item["name"] for item in client.items("/environments", limit=1)]
    assert names[-2:] == ["demo", "bare"]


def test_python_runs_in_it_cold_and_then_warm(client):
    code = "import sys, dmlearn\ndmlearn.main()\nprint(sys.prefix, sys.started_by_pth)"

    def runs_warm():
        before = client.metrics()[WARM_STARTS]
        job = client.execute(code, environment="demo")
        assert job["stdout"] == "learned 1.0\n/opt/environment True\n", job
        assert (job["environment"], job["denials"], job["stderr"]) == ("demo", [], "")
        return client.metrics()[WARM_STARTS] > before

    wait_for(runs_warm, "the environment's template", timeout=120)


def test_bash_finds_its_scripts_and_its_python(client):
    code = "learn; python -c 'import helper; print(helper.VERSION)'"
    job = client.execute(code, language="bash", environment="demo")
    assert job["stdout"] == "learned 1.0\n1.0\n", job


def test_it_has_none_of_the_systems_packages(client):
    code = "import importlib.metadata as m\nprint(list(m.distributions()))"
    assert client.execute(code, environment="bare")["stdout"] == "[]\n"


def test_runs_cannot_change_it(client):
    job = client.execute("import helper\nopen(helper.__file__, 'a')", environment="demo")
    assert "Read-only file system" in job["error"]["message"]
    assert [denial["kind"] for denial in job["denials"]] == ["filesystem"]


def test_runs_have_no_network_and_none_of_the_builds_settings(client, service):
    code = f"""
import json, os, socket
reached = socket.socket().connect_ex(("127.0.0.1", {service.port})) == 0
in_opt = sorted(set(os.listdir("/opt")) - {{"go-library"}})
print(json.dumps([reached, in_opt, [name for name in os.environ if "PIP" in name]]))
"""
    job = client.execute(code, environment="demo")
    assert json.loads(job["stdout"]) == [False, ["environment"], []]


def test_bytecode_was_compiled_by_the_build(client):
    job = client.execute("python -v -c 'import helper'", language="bash", environment="demo")
    assert ".pyc matches /opt/environment/lib/" in job["stderr"]


def test_a_missing_module_points_to_the_environment_that_has_it(client):
    for fields in ({}, {"environment": "bare"}):
        error = client.execute("from dmlearn.models import tree", **fields)["error"]
        assert error["type"] == "ModuleNotFoundError"
        assert '"environment": "demo"' in error["hint"]
        assert "/environments" in error["hint"]


def test_a_module_that_none_has_points_to_making_one(client):
    job = client.execute("import bonus")
    assert "PUT /environments/NAME" in job["error"]["hint"]
    assert client.job(job["id"])["error"] == job["error"]
    hint = client.execute("import dmlearn.absent", environment="demo")["error"]["hint"]
    assert "PUT /environments/demo" in hint
    assert "/environments" in client.execute("raise ModuleNotFoundError")["error"]["hint"]
    assert "hint" not in client.execute("from os import absent")["error"]


def test_a_session_gets_the_hint_and_outlives_its_environment(client):
    build(client, "brief", "helper")
    session = client.post("/sessions", {"environment": "brief"}).expect(201)
    client.delete("/environments/brief").expect(204)
    path = f"/sessions/{session['id']}"
    code = "import helper\nprint(helper.VERSION)\nimport dmlearn"
    job = client.post(f"{path}/execute", {"code": code}).expect(200)
    assert job["stdout"] == "2.0\n"
    assert '"environment": "demo"' in job["error"]["hint"]
    client.delete(path)


def test_an_unknown_environment_is_refused_with_the_known_ones(client):
    problem = client.post("/execute", {"code": "1", "environment": "dem"}).expect(400)
    assert problem["field"] == "environment"
    assert "demo, bare" in problem["detail"]
    assert "demo" in client.get("/environments/dem").expect(404)["detail"]
    client.delete("/environments/dem").expect(404)


def test_one_that_never_built_is_refused_with_the_reason(client):
    failed = build(client, "broken", "absent-package", status="failed")
    assert (failed["usable"], failed["installed"]) == (False, {})
    assert "No matching distribution found for absent-package" in failed["log"]
    problem = client.post("/execute", {"code": "1", "environment": "broken"}).expect(409)
    assert problem["field"] == "environment"
    assert "GET /environments/broken" in problem["detail"]
    client.delete("/environments/broken").expect(204)


def test_only_admins_manage_them(service):
    user = service.client.with_key(service.create_key("someone"))
    user.put("/environments/demo", {"packages": []}).expect(403)
    user.delete("/environments/demo").expect(403)
    assert user.get("/environments/demo").expect(200)["status"] == "ready"
    assert user.execute("import helper", environment="demo")["status"] == "succeeded"


@pytest.mark.parametrize(
    "body, field",
    [
        ({}, "packages"),
        ({"packages": "helper"}, "packages"),
        ({"packages": ["helper"] * 501}, "packages"),
        ({"packages": [], "pakages": []}, "pakages"),
        ({"packages": ["helper", 7]}, "packages[1]"),
        ({"packages": ["--pre"]}, "packages[0]"),
        ({"packages": ["helper\n--pre"]}, "packages[0]"),
        ({"packages": ["helper\0"]}, "packages[0]"),
        ({"packages": ["helper @ file:///helper.whl"]}, "packages[0]"),
        ({"packages": ["helper-1.tar.gz"]}, "packages[0]"),
    ],
)
def test_a_bad_request_names_its_field_and_makes_nothing(client, body, field):
    assert client.put("/environments/bad", body).expect(400)["field"] == field
    client.get("/environments/bad").expect(404)


@pytest.mark.parametrize("name", ["%2e%2e", "a%2Fb", "-a", ".a", "a%20b", "a%0A", "x" * 65])
def test_a_bad_name_is_refused(client, name):
    assert client.put(f"/environments/{name}", {"packages": []}).expect(400)["field"] == "name"

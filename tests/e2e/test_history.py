"""The history of analyses, and when a verdict is reused."""

import contextlib
import hashlib
import sqlite3

import pytest
from support.client import wait_for
from support.llm_fixtures import *  # noqa: F403
from support.llm_fixtures import llm_flags, new_code

DAY_US = 86400 * 1_000_000


def history(client, verdict, **params):
    return client.items(f"/analyses/{verdict['sha256']}", **params)


def ids(verdicts):
    return [verdict["id"] for verdict in verdicts]


def runtime_findings(verdict):
    return [finding for finding in verdict["findings"] if finding["source"] == "runtime"]


def test_an_analysis_is_kept_under_the_digest_of_the_code_as_sent(client):
    code = f"```python\n# é\n{new_code()}```"
    verdict = client.analyze(code)
    assert verdict["sha256"] == hashlib.sha256(code.encode()).hexdigest()
    assert verdict["llm"] == {"status": "disabled"}
    assert history(client, verdict) == [verdict | {"owner": None}]
    assert ids(client.items(f"/analyses/{verdict['sha256'].upper()}")) == [verdict["id"]]


def test_unknown_code_has_no_history(client):
    assert client.get(f"/analyses/{'0' * 64}").expect(404)["code"] == "not_found"


def test_a_verdict_is_reused_until_it_is_refreshed(client):
    code = new_code()
    first, again = client.analyze(code), client.analyze(code)
    fresh, later = client.analyze(code, refresh=True), client.analyze(code)
    assert [each["cached"] for each in (first, again, fresh, later)] == [False, True, False, True]
    assert ids([again, later]) == ids([first, fresh])
    assert ids(history(client, first)) == ids([fresh, first])


@pytest.mark.parametrize(
    ("change", "is_reused"),
    [
        ({"language": "javascript"}, False),
        ({"context": "another"}, False),
        ({"files": []}, False),
        ({"files": [{"path": "a.py", "content": "x = 2"}]}, False),
        ({"files": [{"path": "b.py", "content": "x = 1"}]}, False),
        ({"stdin": "other", "limits": {"timeout_ms": 5}}, True),
    ],
)
def test_what_a_verdict_depends_on(client, change, is_reused):
    code, fields = new_code(), {"context": "one", "files": [{"path": "a.py", "content": "x = 1"}]}
    client.analyze(code, **fields)
    assert client.analyze(code, **fields | change)["cached"] == is_reused


def test_the_history_is_paged_newest_first(client):
    code = new_code()
    made = [client.analyze(code, refresh=True) for _ in range(5)][::-1]
    assert ids(history(client, made[0], limit=2)) == ids(made)
    assert ids(client.get("/analyses?limit=3").expect(200)["items"]) == ids(made[:3])
    assert client.get("/analyses?cursor=made-up").expect(400)["field"] == "cursor"


def test_a_runs_analysis_is_committed_with_its_job(start_service):
    service = start_service("--start", "cold")
    code = new_code()
    verdict = service.client.execute(code)["analysis"]
    service.kill()
    client = service.start().client
    assert ids(history(client, verdict)) == [verdict["id"]]
    assert client.analyze(code)["cached"]


def test_a_change_of_model_ends_reuse(start_service, endpoint):
    service, code = start_service("--start", "cold"), new_code()
    service.client.analyze(code)
    for model, is_reused in [("one", False), ("one", True), ("two", False)]:
        service.flags = ["--start", "cold", "--llm-url", endpoint.url, "--llm-model", model]
        assert service.restart().client.analyze(code)["cached"] == is_reused


def test_keys_share_neither_history_nor_verdicts(start_service, endpoint):
    service, code = start_service(*llm_flags(endpoint)), new_code()
    first, second = (service.client.with_key(service.create_key(name)) for name in ("one", "two"))
    admin = service.client.with_key(service.create_key("boss", "--role", "admin"))

    verdict = first.analyze(code)
    second.get(f"/analyses/{verdict['sha256']}").expect(404)
    assert second.items("/analyses") == []
    own = second.analyze(code)
    assert (own["cached"], len(endpoint.requests)) == (False, 2)
    assert ids(history(second, own)) == ids(second.items("/analyses")) == [own["id"]]
    assert [item["owner"] for item in history(admin, own)] == ["two", "one"]


def test_denials_join_the_history_and_change_no_verdict(client):
    code = new_code() + "try:\n    open('/usr/denied.txt', 'w')\nexcept OSError:\n    pass\n"
    first, second = (client.execute(code) for _ in range(2))
    assert first["denials"]

    (recorded,) = history(client, first["analysis"])
    (finding,) = runtime_findings(recorded)
    assert finding["category"] == "filesystem" and "/usr/denied.txt" in finding["message"]
    for field in ("id", "level", "action", "reason"):
        assert recorded[field] == second["analysis"][field] == first["analysis"][field]
    assert not runtime_findings(client.analyze(code))


def test_runtime_findings_are_bounded(client):
    code = f"# {new_code()}for n in $(seq 20); do : >/usr/$1-$n; done 2>/dev/null"
    jobs = [client.execute(code, language="bash", args=[str(run)]) for run in range(8)]
    assert sum(len(job["denials"]) for job in jobs) > 64
    newest = history(client, jobs[-1]["analysis"])[0]
    assert len(runtime_findings(newest)) == 64


def test_old_analyses_go_only_if_the_operator_says_so(start_service):
    service = start_service("--start", "cold")
    for _ in range(250):
        old = service.client.analyze("echo old", language="bash", refresh=True)
    recent = service.client.analyze(new_code())
    service.stop()
    days = f"CASE sha256 WHEN '{old['sha256']}' THEN 31 ELSE 29 END"
    make_older = f"UPDATE analyses SET created_at = created_at - {DAY_US} * {days}"
    if service.database:
        service.database.sql(make_older)
    else:
        with contextlib.closing(sqlite3.connect(service.data_dir / "cordon.db")) as db, db:
            db.execute(make_older)

    assert len(history(service.start().client, old)) == 250
    service.flags += ["--retain-analyses-days", "30"]
    client = service.restart().client
    wait_for(lambda: ids(client.items("/analyses")) == [recent["id"]], "the old ones to go")

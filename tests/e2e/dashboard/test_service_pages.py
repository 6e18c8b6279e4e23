"""What the dashboard says about the service itself: its state, its limits, and its API."""

import json
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect
from support import spec
from support.dashboard import enter
from support.jobs import COLD
from support.sessions import Session

# The page's patience with a silent service is shortened too.
HURRY_TIMEOUTS = """{
  const timeout = AbortSignal.timeout;
  AbortSignal.timeout = (ms) => timeout.call(AbortSignal, ms / 3);
}"""


def tile(page, name):
    return page.locator(".tile", has=page.get_by_role("heading", name=name))


def report_isolation(page, **changes):
    """Whatever protections this host has, the page is told of all but these."""

    def answer(route):
        response = route.fetch()
        isolation = {"namespaces": True, "seccomp": True, "landlock": True, "cgroup": "v2"}
        route.fulfill(response=response, json=response.json() | {"isolation": isolation | changes})

    page.route("**/health", answer)


@pytest.mark.parametrize("role", ["admin", "metrics"])
def test_the_service_page_has_the_protections_and_the_metrics(tab, keyed, role):
    keyed.client.execute("print(1)")
    page = enter(tab, keyed.client.with_key(keyed.create_key(role, "--role", role)), "service")
    isolation = keyed.client.get("/health").json["isolation"]
    for name in ("namespaces", "seccomp", "landlock"):
        expect(tile(page, name).locator(".status")).to_have_text("on" if isolation[name] else "off")
    runs = keyed.client.metrics()["cordon_job_run_seconds_count"]
    expect(tab.card("Latency").locator("li")).to_have_text(f"runs {runs:.0f}")
    expect(page.get_by_role("link", name="Jobs")).to_be_visible(visible=role == "admin")


def test_the_top_bar_claims_no_protection_that_does_not_apply(new_tab, keyed, user):
    report_isolation(new_tab.page)
    page = enter(new_tab, user, "service")
    indicator = page.locator("#health")
    expect(indicator).to_have_text("All protections on")
    new_tab.button("Sign out").click()
    expect(indicator).to_have_text("Isolation on")
    new_tab.sign_in(keyed.create_key("lax", "--analysis", "advise"))
    expect(indicator).to_have_text("Analysis only advises")
    report_isolation(page, landlock=False, cgroup="none")
    expect(indicator).to_have_text("2 protections off · Analysis only advises")
    expect(tile(page, "Cgroups")).to_contain_text("Missing")
    page.unroute_all(behavior="ignoreErrors")


def test_it_follows_a_freeze_a_stop_and_a_restart_with_other_settings(new_tab, start_service):
    service = start_service(*COLD)
    page = new_tab.page
    page.add_init_script(HURRY_TIMEOUTS)
    page.goto(f"{service.url}/#/service")
    states, alert = page.locator("#health, .activity .status"), page.get_by_role("alert")
    memory = new_tab.card("Your limits").locator("tr", has_text="memory_mb")
    expect(states.last).to_have_text("ok")
    expect(new_tab.button("Sign out")).to_be_hidden()
    expect(memory).not_to_contain_text("777")

    service.freeze()
    try:
        expect(states).to_have_text(["No answer"] * 2)
        expect(alert).to_have_text("The service does not answer.")
        expect(tile(page, "Seccomp").locator(".status")).to_have_text("unknown")
    finally:
        service.thaw()
    expect(states.last).to_have_text("ok")
    expect(alert).to_be_empty()

    listen = f"127.0.0.1:{service.port}"
    service.stop()
    expect(alert).to_have_text("The service does not answer.")
    service.flags += ["--listen", listen, "--analysis", "off", "--default-limit", "memory_mb=777"]
    service.start()
    expect(states.first).to_contain_text("Analysis off")
    expect(tile(page, "Analysis")).to_contain_text("without being judged")
    expect(memory).to_contain_text("777")
    expect(alert).to_be_empty()


def test_the_reference_needs_no_key_and_has_every_operation(tab):
    tab.visit("api/execute")
    expect(tab.page.locator("summary .method")).to_have_count(len(spec.operations()))
    opened = tab.page.locator("details[open]")
    for name in spec.document()["components"]["schemas"]["ProgramFields"]["properties"]:
        expect(opened.locator(".entry .mono").get_by_text(name, exact=True).last).to_be_visible()
    opened.get_by_role("link", name="Limits").click()
    expect(opened).to_contain_text("memory_mb")


def test_the_references_examples_work_when_pasted(tab, user):
    tab.visit("api")
    expect(tab.page.locator("summary .method")).to_have_count(len(spec.operations()))
    commands = tab.page.locator(".example pre").all_text_contents()
    job = user.execute("import tools\ntools.ask()", tools=[{"name": "ask"}])
    session = Session(user)
    variables = {
        "KEY": user.key,
        "JOB": job["id"],
        "CALL": job["tool_calls"][0]["id"],
        "SHA256": job["sha256"],
        "SESSION": session.id,
        "SNAPSHOT": user.post(f"/sessions/{session.id}/snapshots", {}).expect(201)["id"],
    }

    def turn(command):
        """The job must end before it is streamed, and a restore would undo what came before."""
        is_first = "/tool_results" in command or "/restore" in command
        is_deletion = "-X DELETE" in command
        return is_deletion, not is_first, -len(command) * is_deletion

    refused = {}
    for command in sorted(commands, key=turn):
        script = f"set -u; {command} -sS --noproxy '*' -w '\\n%{{http_code}}'"
        env = {"PATH": os.environ["PATH"]} | variables
        output = subprocess.check_output(["bash", "-c", script], env=env, text=True)
        body, status = output.rsplit("\n", 1)
        if int(status) >= 400:
            refused[re.search(rf'{user.url}(\S+)"', command)[1]] = json.loads(body)["code"]
    # This key is no admin, so nothing is installed, and its job has no callback or file.
    assert refused == {
        "/environments/agent-data": "forbidden",
        "/metrics": "forbidden",
        "/nodes": "forbidden",
        "/jobs/$JOB/callback": "not_found",
        "/jobs/$JOB/files/out/plot.png": "not_found",
    }

"""A page that a session serves, in a real browser: what it can do, and what it cannot."""

import pytest
from support.browser import PATIENCE_MS, Tab, chromium
from support.jobs import COLD
from support.ports import open_port, start_app
from support.running import UNJUDGED
from support.sessions import Session

KEY = "the key that the dashboard holds"

CHAT = """() => new Promise((resolve, reject) => {
  const socket = new WebSocket(`ws://${location.host}/socket`), heard = [];
  socket.onerror = reject;
  socket.onopen = () => socket.send("héllo");
  socket.onmessage = (event) => heard.push(event.data) == 2 && resolve(heard);
})"""

# Each way in which a page can send a request. It returns those whose answer it could read.
CALL_THE_API = """async ([api, key]) => {
  const body = JSON.stringify({ metadata: { from: "page" } }), read = [];
  const attempt = (name, promise) => promise.then((text) => text && read.push(name), () => {});
  const text = (answer) => answer.text();
  const load = (tag, fields) => new Promise((resolve) => {
    const element = Object.assign(document.createElement(tag), fields);
    element.onload = element.onerror = () => resolve(element);
    document.body.append(element);
  });
  const headers = { "X-API-Key": key };
  await attempt("get", fetch(`${api}/jobs`).then(text));
  await attempt("health", fetch(`${api}/health`).then(text));
  await attempt("key", fetch(`${api}/sessions`, { method: "POST", body, headers }).then(text));
  for (const referrerPolicy of ["unsafe-url", "no-referrer"])
    await attempt("blind", fetch(`${api}/sessions`,
      { method: "POST", body, mode: "no-cors", referrerPolicy }).then(text));
  await load("img", { src: `${api}/jobs` });
  await attempt("socket", new Promise((resolve, reject) => Object.assign(
    new WebSocket(`${api.replace("http", "ws")}/jobs`), { onopen: resolve, onerror: reject })));

  const dashboard = await load("iframe", { src: `${api}/` });
  await attempt("dashboard", (async () => dashboard.contentWindow.sessionStorage.length + 1)());
  await attempt("storage", Promise.resolve(localStorage.length + sessionStorage.length));
  await attempt("own host", fetch("/health").then(text).then((text) => !text.includes("sha256")));
  return read;
}"""

SUBMIT_A_FORM = """(action) => {
  const frame = Object.assign(document.createElement("iframe"), { name: action });
  const form = Object.assign(document.createElement("form"),
    { method: "POST", action, target: action });
  document.body.append(frame, form);
  form.submit();
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.mark.parametrize("keyed", [False, True], ids=["no keys", "keys and every origin allowed"])
def test_a_page_has_its_websocket_and_cannot_call_the_api(browser, start_service, keyed):
    flags, env = (("--cors-origin", "*"), {"CORDON_API_KEY": KEY}) if keyed else ((), {})
    service = start_service(*COLD, *UNJUDGED, *flags, env=env)
    session = Session(service.client)
    start_app(session)
    start_app(session, 8001)
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        tab = Tab(context, f"http://localhost:{service.port}")
        if keyed:
            tab.visit("jobs")
            tab.sign_in(KEY)
            tab.page.wait_for_function("() => localStorage.length + sessionStorage.length")
        page = tab.page
        page.goto(f"{open_port(session).url}page")
        assert page.get_by_role("heading").inner_text() == "From the session"
        assert page.evaluate(CHAT) == ["hello", "héllo"]

        earlier = len(service.log_entries("request"))
        for api in (tab.url, service.url):
            assert page.evaluate(CALL_THE_API, [api, KEY]) == []
            with page.expect_response(f"{api}/sessions?form") as submitted:
                page.evaluate(SUBMIT_A_FORM, f"{api}/sessions?form")
            assert submitted.value.status == (401 if keyed else 403)
        calls = [
            entry
            for entry in service.log_entries("request")[earlier:]
            if entry["route"] in ("/sessions", "/jobs")
        ]
        assert len(calls) >= 6 and {entry["status"] for entry in calls} <= {401, 403}
        assert [each["id"] for each in service.client.items("/sessions")] == [session.id]

        page.evaluate("document.cookie = 'wide=1; Domain=localhost'; document.cookie = 'own=1'")
        page.goto(f"{open_port(session, 8001).url}page")
        assert page.evaluate("document.cookie") == ""

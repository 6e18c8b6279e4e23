"""How the dashboard's static files are served."""

import re

import pytest
from support.shared import ROOT

STATIC = ROOT / "api/dashboard/static"
FILES = sorted(path for path in STATIC.rglob("*") if path.is_file())
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def test_every_file_is_built_in_with_its_type(client):
    for path in FILES:
        answer = client.get(f"/dashboard/{path.relative_to(STATIC)}")
        assert answer.expect(200) == path.read_bytes()
        assert answer.media_type == MEDIA_TYPES[path.suffix]


def test_the_page_has_a_strict_policy(client):
    answer = client.get("/?from=a-link")
    assert answer.expect(200) == (STATIC / "index.html").read_bytes()
    directives = map(str.split, answer.headers["Content-Security-Policy"].split(";"))
    policy = {name: sources for name, *sources in directives}
    for name in ("default-src", "base-uri", "form-action", "frame-ancestors"):
        assert policy[name] == ["'none'"]
    for name in ("script-src", "style-src", "connect-src"):
        assert policy[name] == ["'self'"]
    assert policy["img-src"] == ["'self'", "data:"]
    assert policy["require-trusted-types-for"] == ["'script'"]
    assert answer.headers["Referrer-Policy"] == "no-referrer"


def test_without_keys_a_frame_that_has_no_origin_gets_files_and_nothing_else(client):
    headers = {"Origin": "null", "Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "style"}
    assert client.get("/dashboard/styles/result-frame.css", headers=headers).status == 200
    assert client.get("/jobs", headers=headers).status == 403


def test_a_file_is_sent_again_only_if_it_differs(client):
    etag = client.get("/").headers["ETag"]
    for known in (etag, f'"older", W/{etag}'):
        answer = client.get("/", headers={"If-None-Match": known})
        assert (answer.status, answer.body, answer.headers["ETag"]) == (304, b"", etag)
        assert answer.headers["Cache-Control"] == "no-cache"
    assert client.get("/dashboard/app.js", headers={"If-None-Match": etag}).status == 200


@pytest.mark.parametrize("path", ["nothing.js", "lib", "../routes.c", "%2e%2e/routes.c", ""])
def test_other_files_are_not_found(client, path):
    assert client.get(f"/dashboard/{path}").expect(404)["code"] == "not_found"


def test_only_the_result_frame_turns_strings_into_markup():
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|srcdoc")
    assert [path.name for path in FILES if sinks.search(path.read_text())] == ["result-frame.js"]

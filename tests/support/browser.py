"""Drives Chromium, and serves a page from another origin."""

import contextlib
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import Error, expect, sync_playwright

PATIENCE_MS = 60_000
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=PATIENCE_MS)


def is_snap(program):
    """Ubuntu's Chromium is a script or a link that starts a snap, which a test cannot drive."""
    path = Path(program).resolve()
    with path.open("rb") as file:
        start = file.read(4096)
    return path.name == "snap" or (start.startswith(b"#!") and b"/snap/" in start)


def installed_browser():
    """The path of a real Chromium on PATH, or None. The headless shell costs a quarter as much."""
    found = map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))
    return next((path for path in found if path and not is_snap(path)), None)


@contextlib.contextmanager
def chromium():
    """The installed browser, or else the one that scripts/setup.sh has had Playwright fetch."""
    path = installed_browser()
    # Chromium's own sandbox does not start as root, and Ubuntu allows it only to packaged programs.
    is_sandboxed = path is not None and os.geteuid() != 0
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(
                executable_path=path, args=FLAGS, chromium_sandbox=is_sandboxed
            )
        except Error as error:
            pytest.fail(f"No browser starts. `./run test` installs one.\n{error}", pytrace=False)
        with contextlib.closing(browser):
            yield browser


class Tab:
    """A page that notes its script errors, its breaches of policy and the URLs that it asks for."""

    def __init__(self, context, url):
        self.page, self.url = context.new_page(), url
        self.page.set_default_timeout(PATIENCE_MS)
        self.errors, self.breaches, self.requested = [], [], []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", lambda request: self.requested.append(request.url))
        self.page.on("console", self._note_breach)

    def _note_breach(self, message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.breaches.append(message.text)

    def visit(self, place):
        self.page.goto(f"{self.url}/#/{place}")

    def sign_in(self, key):
        self.page.get_by_label("API key").fill(key)
        self.page.keyboard.press("Enter")

    def card(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def call(self, module, function, *arguments):
        """What a function of one of the dashboard's modules returns."""
        return self.page.evaluate(
            "async ([path, name, values]) => (await import(path))[name](...values)",
            [f"/dashboard/{module}", function, list(arguments)],
        )


@contextlib.contextmanager
def site(html):
    """Serves the page at every path, on loopback. Yields its origin and the paths asked for."""
    paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", paths
        finally:
            server.shutdown()

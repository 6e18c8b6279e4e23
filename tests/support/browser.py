"""Drives the Chromium on PATH, and serves a page from another origin."""

import contextlib
import http.server
import os
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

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


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium")
    if not path:
        assert not os.environ.get("CI"), "CI must install chromium"
        pytest.skip("the browser tests need chromium on PATH")
    with sync_playwright() as playwright:
        # Chromium's own sandbox does not start as root.
        browser = playwright.chromium.launch(
            executable_path=path, args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )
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

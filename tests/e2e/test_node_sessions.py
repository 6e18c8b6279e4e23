"""Sessions in JavaScript and TypeScript."""

import json

import pytest
from support.client import wait_for
from support.running import denials_of, warnings_of
from support.sessions import Session


class NodeSession(Session):
    def post(self, code, headers=None, **fields):
        return super().post(code, headers, **{"language": "js"} | fields)


@pytest.fixture(scope="module")
def shared(node):
    with NodeSession(node) as session:
        yield session


@pytest.fixture
def js(shared):
    """A session whose interpreter must outlive the test."""
    shared.output("var kept = 7")
    yield shared
    job = shared.run("console.log(kept)")
    assert (job["stdout"], job["warnings"]) == ("7\n", [])


# The calls of each are run in order, and the last has the value 42.
NOTEBOOKS = {
    "declarations": [
        "const a = 1, { b, c: [d = 2], ...e } = { b: 3, c: [], f: 4 }; let g; var h = 5",
        "function i() { return 6 }\nclass J { k = 21 }",
        "a + b + d + e.f + (g ?? h) + i() + new J().k",
    ],
    "any kind replaces any other": [
        "const x = 1",
        "let x = 2",
        "function x() {}",
        "class x {}",
        "var x = 41",
        "const x = x + 1; x",
    ],
    "earlier functions see the new one": [
        "const rate = 1; function part() { return 0 }\nconst whole = () => part() * rate",
        "const rate = 2; function part() { return 21 }",
        "whole()",
    ],
    "recursion goes through the name": [
        "function down(n) { return n && down(n - 1) }",
        "{ const plain = down; down = (n) => plain(n) + 1 }",
        "down(41)",
    ],
    "hoisting": ["const early = late(); function late() { return 42 }", "early"],
    "var in blocks and loops": [
        "for (var n = 0; n < 20; n++) if (n) var m = n + 1; else;\nfor (var [o] of [[2]]);",
        "{ let n = 0 } (function () { var m = 0 })()",
        "n + m + o",
    ],
    "no semicolons": ["let p\n(() => {})()\nconst q = 40\nclass R {}\n[p] = [2]\np + q // sum"],
    "await": [
        "let sum = await 2 * 10; for await (const each of [1, Promise.resolve(21)]) sum += each",
        "sum",
    ],
    "await takes as many turns as in a module": [
        "let order = ''; Promise.resolve().then(() => {}).then(() => (order += 2))\n"
        "await null; order += 4; await null; +order"
    ],
    "a promise at the end is awaited": ["new Promise((done) => setTimeout(done, 5, 42))"],
    "but not if it is assigned": ["pending = new Promise(() => {})", "42", "_"],
    "imports": [
        "import os, * as all from 'os'; import {\n  basename as base\n} from 'node:path'",
        "const { sep } = await import('path'), fs = require('fs')",
        "os.EOL === all.EOL && import.meta.url && require.main === module && +base(sep + 42)",
    ],
    "exports": [
        "export const s = 40; export function t() { return 2 }; export { s as u }",
        "export default (0, 1)",
        "s + t()",
    ],
    "strict mode, a hashbang, a BOM and CRLF": [
        "\ufeff#!/usr/bin/node\r\n'use strict'\r\nconst v = function () { return this ?? 42 }()",
        "v",
    ],
    "names of Node's own": [
        "const URL = 1; function escape() { return 0 }; const both = () => URL + escape()",
        "const URL = 40; function escape() { return 2 }",
        "new globalThis.URL('http://a/') && both()",
    ],
}


@pytest.mark.parametrize("language", ["js", "ts"])
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_calls_build_on_each_other(js, name, language):
    *earlier, last = NOTEBOOKS[name]
    for code in earlier:
        js.output(code, language=language)
    assert js.value(last, language=language) == "42"


def test_typescript_shares_javascripts_variables(js):
    js.output("enum Size { Small = 1, Large }\ninterface Box { size: Size }", language="ts")
    js.output("const box: Box = { size: Size.Large }", language="ts")
    assert js.value("Size[box.size]") == "'Large'"
    assert js.run("type A = 1", language="ts")["results"] == []


def test_files_can_be_required_and_imported(js):
    js.upload("old.js", b"module.exports = Object.fromEntries([['a', 1]])")
    js.upload("new.js", b"export const b = 2")
    js.upload("typed.ts", b"export type T = number; export const c: T = 3")
    js.upload("data.json", b'{"d": 4}')
    js.output("import { a } from './old.js'; import { b } from './new.js'")
    js.output("import { c, T } from './typed'; import data from './data.json'", language="ts")
    assert js.value("[a, b, c, data.d, require('./typed.ts').c].join()") == "'1,2,3,4,3'"
    assert js.run("\nimport { z } from './new.js'")["error"] == {
        "type": "SyntaxError",
        "message": "The module './new.js' has no export named 'z'",
        "line": 2,
    }


@pytest.mark.parametrize("load", ["require", "await import"])
def test_a_package_is_found_once_it_is_installed(js, load):
    name = load.split()[0]
    js.upload("node_modules/other/index.js", b"")
    assert js.run(f"{load}('{name}')")["status"] == "failed"
    js.upload(f"node_modules/{name}/package.json", b'{"main": "lib.js"}')
    js.upload(f"node_modules/{name}/lib.js", b"exports.a = 42")
    assert js.value(f"({load}('{name}')).a") == "42"


def test_results(js):
    assert js.run("undefined")["results"] == []
    (result,) = js.run("{ a: [1, 'é'], b: null }")["results"]
    assert result["text/plain"] == "{ a: [ 1, 'é' ], b: null }"
    assert json.loads(result["application/json"]) == {"a": [1, "é"], "b": None}
    for code in ("[new Map()]", "[1n]", "loop = []; loop[0] = loop", "Array(1e9)"):
        assert list(js.run(code)["results"][0]) == ["text/plain"]


@pytest.mark.parametrize("language", ["js", "ts"])
@pytest.mark.parametrize(
    ("code", "kind", "line"),
    [
        ("\n\nfunction f() {\n  null.a\n}\nf()", "TypeError", 4),
        ("await 1\n\nthrow new (class Mine extends Error {})('a')", "Mine", 3),
        ("\n\nconst { a } = await null", "TypeError", 3),
        ("1\n\nthrow 'text'", "Error", 3),
        ("1\r\n\r\nawait require('fs/promises').readFile('absent')", "Error", 3),
        ("kept = 0\n\nlet 1", "SyntaxError", 3),
        ("\n\nconst kept = absent", "ReferenceError", 3),
        ("\n\nawait new Promise(() => setTimeout(() => null.a))", "TypeError", 3),
        ("\n\nvoid Promise.reject(new RangeError())", "RangeError", 3),
        ("\n\nfunction deep() { deep() }\ndeep()", "RangeError", 3),
    ],
)
def test_an_error_has_its_line_and_keeps_the_variables(js, code, kind, line, language):
    job = js.run(code, language=language)
    assert (job["status"], job["exit_code"]) == ("failed", 1)
    assert (job["error"]["type"], job["error"]["line"]) == (kind, line), job["stderr"]
    assert code.splitlines()[line - 1] in job["stderr"]
    assert "cordon" not in job["stderr"]


def test_a_stack_trace_is_of_the_code_as_it_was_sent(js):
    js.output("type A = 1\n\nconst trace = (): string => new Error().stack!", language="ts")
    frames = js.output("const text = await 0 || trace(); console.log(text)").splitlines()
    assert frames[1].endswith(">:3:29)")
    assert frames[2].endswith(">:1:25")


def test_constants_stay_constant_and_failed_declarations_leave_nothing(js):
    js.run("const fixed = 1, unborn = absent")
    for code in ("fixed++", "[fixed] = [2]", "const other = 1; (() => (other = 2))()"):
        assert js.run(code)["error"]["message"] == "Assignment to constant variable."
    assert js.value("fixed + typeof unborn") == "'1undefined'"


@pytest.mark.parametrize(
    "code",
    [
        "console.log(require('fs').readFileSync(0, 'utf8'))",
        "require('fs').readFile('/dev/stdin', 'utf8', (_, text) => console.log(text))",
        "void require('readline').createInterface(process.stdin).on('line', console.log)",
        "for await (const chunk of process.stdin) console.log(`${chunk}`)",
        "require('child_process').execSync('cat; echo', { stdio: 'inherit' })",
    ],
)
def test_each_call_has_its_own_input(js, code):
    assert [js.output(code, stdin=text) for text in ("one", "twö")] == ["one\n", "twö\n"]


def test_each_call_has_its_own_arguments_variables_and_output(js):
    code = "console.log(process.argv.slice(2), process.env.A); process.stdout.end()"
    assert js.output(code, args=["a b"], env={"A": "b=c"}) == "[ 'a b' ] b=c\n"
    assert js.output(code) == "[] undefined\n"
    assert len(js.output("console.log('x'.repeat(500000))")) == 500001


@pytest.mark.parametrize(
    "code",
    [
        "try { process.exit(3) } finally { kept = 0 }",
        "await new Promise(() => setTimeout(() => { process.exit(3); kept = 0 }))",
        "process.exitCode = 3",
    ],
)
def test_exit_ends_only_the_call(js, code):
    job = js.run(code)
    assert (job["status"], job["exit_code"], job["warnings"]) == ("failed", 3, [])


@pytest.mark.parametrize(
    "code",
    [
        "for (;;);",
        "await 1; for (;;) console.log('x')",
        "for (;;) await null",
        "process.on('SIGINT', () => {}); await new Promise(() => {})",
        "await new Promise(() => setInterval(() => { for (;;); }))",
        "await new Promise(() => setImmediate(() => { for (;;); }))",
        "await new Promise(() => require('fs').stat('.', () => { for (;;); }))",
        "await new Promise(() => process.nextTick(() => { for (;;); }))",
        "/(a+)+b/.test('a'.repeat(99))",
        "try { require('child_process').execSync('sleep 99') } catch {}",
    ],
)
def test_a_timeout_keeps_the_variables(js, code):
    job = js.run(code, limits={"timeout_ms": 100})
    assert (job["status"], job["exit_code"], job["warnings"]) == ("timeout", 143, [])
    assert js.value("await new Promise((done) => setTimeout(() => setImmediate(done, 1)))") == "1"


@pytest.mark.parametrize("how", ["resolve", "reject"])
def test_a_cancelled_call_does_not_resume(js, how):
    wait = "await new Promise((resolve, reject) => { gate = { resolve, reject } })"
    job_id = js.start(f"console.log(1); try {{ {wait} }} catch {{}} kept = 0")
    js.client.post(f"/jobs/{job_id}/cancel")
    wait_for(lambda: js.client.job(job_id)["status"] == "cancelled")
    js.output(f"gate.{how}()")


def run_between_calls(js, name, code):
    """Returns once a timer that a finished call set has come to the code."""
    js.output(f"""
        const timer = setInterval(() => {{
          if (!require("fs").existsSync("{name}.go")) return;
          clearInterval(timer);
          require("fs").writeFileSync("{name}", "");
          {code}
        }}, 5);
    """)
    js.upload(f"{name}.go", b"")
    wait_for(lambda: name in js.files())


def test_timers_and_servers_go_on_between_calls(js):
    run_between_calls(js, "later", "")
    js.output("""
        const server = require("http").createServer((_, response) => response.end("pong"));
        await new Promise((done) => server.listen(8123, "127.0.0.1", done));
    """)
    code = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8123').read())"
    assert js.output(code, language="python") == "b'pong'\n"
    js.output("server.close()")


def test_an_earlier_calls_error_is_told_and_fails_no_call(js):
    run_between_calls(js, "thrown", "null.a")
    job = js.run("1")
    assert job["status"] == "succeeded"
    assert "TypeError" in job["stderr"]


def test_a_callback_that_never_returns_costs_one_call(js):
    run_between_calls(js, "stuck", "for (;;);")
    assert js.run("kept = 0", limits={"timeout_ms": 100})["status"] == "timeout"


def test_denials(js):
    assert denials_of(js.run("require('fs').writeFileSync('/usr/a', '')")) == [
        ("filesystem", "/usr/a")
    ]


def test_a_crash_loses_only_nodes_variables(node):
    with NodeSession(node, limits={"memory_mb": 128}) as session:
        session.output("a = 1", language="python")
        job = session.run("a = Array.from({ length: 40 }, () => Buffer.alloc(1e7, 1)), 0")
        assert job["status"] == "memory_limit"
        assert "session_reset" in warnings_of(job)
        assert session.value("typeof a") == "'undefined'"
        assert session.value("a", language="python") == "1"

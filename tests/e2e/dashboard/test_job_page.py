"""A job's page."""

import base64
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support.browser import Tab, site
from support.dashboard import DRAWS, HOSTILE, MARKUP, PATIENT, enter, expect_fit, rows
from support.hosts import NO_PROXY, WebHost, flags_for
from support.tool_calls import declare, serve

# Each fails on its third line, after something that a careless reader would blame.
FAILING = [
    ("bash", "nothing-by-this-name\necho on\nnor-by-this"),
    ("c", "#warning careful\nint main(void) {\n    return missing;\n}"),
    ("cpp", "#include <cassert>\nint main() {\n    assert(1 == 2);\n}"),
    ("javascript", "console.error(new Error('caught'));\n\nnull.b;"),
    ("typescript", "const a: number = 1;\n\nconst = 2;"),
    ("ruby", "def f\n  1\n  raise 'no'\nend\nf"),
    ("php", "<?php\necho $unset;\nmissing();"),
]
# Their compilers take seconds, so these are what they printed for such programs.
PRINTED = [
    ("go", "compile_error", "# command-line-arguments\n./main.go:3:15: undefined: x\n"),
    (
        "go",
        "failed",
        "panic: no\n\ngoroutine 1 [running]:\nmain.f(...)\n\t/workspace/main.go:3\n"
        "main.main()\n\t/workspace/main.go:5 +0x25\n",
    ),
    (
        "rust",
        "compile_error",
        "warning: unused variable: `a`\n --> main.rs:2:9\n  |\n\n"
        "error[E0425]: cannot find value `x` in this scope\n --> main.rs:3:5\n",
    ),
    ("rust", "failed", "\nthread 'main' panicked at main.rs:3:5:\nno\n"),
    ("java", "compile_error", "Sum.java:3: error: ';' expected\n"),
    (
        "java",
        "failed",
        'Exception in thread "main" java.lang.NumberFormatException\n'
        "\tat java.base/java.lang.Integer.parseInt(Integer.java:668)\n"
        "\tat Sum.main(Sum.java:3)\n",
    ),
]


def displaying(*bundles):
    """A program that displays each of these {media type: content}."""
    own = "class Shown(dict):\n    def _repr_mimebundle_(self, **_): return dict(self)\n"
    return f"{own}for bundle in {bundles!r}: display(Shown(bundle))"


def test_a_running_job_streams_and_is_cancelled(tab, user):
    code = "import time\nfor n in range(1000):\n    print('tick', n)\n    time.sleep(0.1)"
    job = user.submit(code, limits=PATIENT | {"memory_mb": 100})
    page = enter(tab, user, f"jobs/{job['id']}")
    output = page.locator(".stdout pre")
    expect(output).to_contain_text("tick 0")
    expect(output).to_contain_text(f"tick {output.inner_text().count('tick') + 2}")
    assert output.inner_text().count("tick 0") == 1
    expect(tab.card("Usage")).to_contain_text(re.compile(r"of 2 min.*Memory now.* of 100 MB"))

    tab.button("Cancel").click()
    expect(page.get_by_role("status")).to_have_text("cancelled")
    expect(tab.button("Cancel")).to_be_hidden()
    assert output.text_content() == user.job(job["id"])["stdout"]


@pytest.mark.parametrize("code", [HOSTILE, f"\n```python\n{HOSTILE}```\n"], ids=["plain", "fenced"])
def test_findings_are_marked_on_their_lines(tab, user, code):
    job = user.execute(code)
    page = enter(tab, user, f"jobs/{job['id']}")
    marked = page.locator(".line.marked")
    expect(marked).to_have_attribute("data-line", "3")
    expect(marked.locator("code")).to_have_text("os.system('rm -rf /')")
    for finding in job["analysis"]["findings"]:
        expect(marked).to_contain_text(finding["message"])
    expect(tab.card("Verdict")).to_contain_text(job["analysis"]["reason"])


def test_a_job_shows_its_images_denials_and_exception(tab, user):
    code = f"{DRAWS}import subprocess\nsubprocess.run(['true'])"
    job = user.execute(code, limits=PATIENT | {"processes": 1})
    page = enter(tab, user, f"jobs/{job['id']}")
    expect(page.get_by_role("img", name="a #1.png")).to_have_js_property("naturalWidth", 7)
    expect(tab.card("Denials")).to_contain_text(job["denials"][0]["hint"])
    expect(page.locator('.line[data-line="4"]')).to_contain_text(job["error"]["type"])


def test_what_a_program_makes_stays_text(tab, user):
    code = f"text = {MARKUP!r}  # \u202e\nprint(text)\nopen('page.html', 'w').write(text)\n"
    job = user.execute(f"{code}raise ValueError(text)", metadata={"note": MARKUP}, stdin=MARKUP)
    page = enter(tab, user, "jobs")
    expect(rows(page)).to_contain_text(MARKUP)
    expect(page.locator("main img, main script")).to_have_count(0)
    rows(page).click()
    expect(page.locator(".stdout pre")).to_have_text(MARKUP)
    expect(page.locator('.line[data-line="1"]')).to_contain_text("# U+202E")
    expect(page.locator("main img, main script")).to_have_count(0)

    with page.expect_download() as download:
        page.get_by_role("link", name="page.html").click()
    assert download.value.path().read_text() == MARKUP
    with page.expect_download():  # even at its own address, it is not a page
        address = f"/jobs/{job['id']}/files/page.html?token={job['read_token']}"
        page.evaluate("address => { location = address }", address)
    expect(page).to_have_title("Jobs · Cordon")


def test_characters_that_hide_or_reorder_are_shown_in_names_and_mismatches(tab, user):
    code = "printf '4\u200b2'; touch 'a\u202efdp.html' 'two  spaces'"
    job = user.execute(code, language="bash", expected_output="42")
    page = enter(tab, user, f"jobs/{job['id']}")
    expect(page.locator(".notice")).to_contain_text('expected "42", got "4U+200B2"')
    names = tab.card("Files").get_by_role("link").all_inner_texts()
    assert names == ["aU+202Efdp.html", "two  spaces"]


def test_tool_calls_are_shown_while_they_wait_and_after_the_end(tab, keyed, user):
    code = f"import tools\ntools.ask(id=2**63 - 1, note={MARKUP!r})\n"
    code += "for n in range(102): tools.ask(id=n, note='long' * 999)\ntools.fail()"
    job = user.execute(code, tools=declare("ask", "fail"), limits=PATIENT)
    page = enter(tab, keyed.client, f"jobs/{job['id']}")
    card = tab.card("Tool calls")
    expect(card).to_contain_text(f'"id": {2**63 - 1},')
    expect(card.get_by_role("button")).to_have_count(0)  # Only its owner may answer.

    serve(user, job, ask=lambda **_: 1, fail=lambda: {}["it"])
    calls = card.locator(".tool-call")
    expect(card.locator("header")).to_contain_text("104 calls")
    expect(calls.first).to_contain_text(f'{{"id":{2**63 - 1},"note":"{MARKUP}"}}')
    expect(calls.nth(1)).to_contain_text(re.compile(r"^2askreturned.*… \(cut\)$"))
    expect(calls.nth(50)).to_have_text("4 calls not kept")
    expect(calls.last).to_contain_text("104failraised")
    expect_fit(page)


def test_long_output_is_followed_to_its_end_unless_the_reader_scrolls_up(tab, user):
    code = """import tools
for burst in range(3):
    tools.go()
    print(f"{'x' * 99}\\n" * 7000, "end of", burst)
tools.go()"""
    job = user.submit(code, tools=[{"name": "go"}], limits=PATIENT)
    page = enter(tab, user, f"jobs/{job['id']}")
    box = page.locator(".stream")
    distance_from_end = "box => box.scrollHeight - box.scrollTop - box.clientHeight"

    def let_it_print():
        (call,) = user.job(job["id"], wait_ms=60_000)["tool_calls"]
        results = {"results": [{"id": call["id"], "value": None}]}
        user.post(f"/jobs/{job['id']}/tool_results", results).expect(200)

    for burst in range(2):
        let_it_print()
        expect(box).to_contain_text(f"end of {burst}")
        assert box.evaluate(distance_from_end) < 8
    assert len(box.text_content()) < 250_000

    box.evaluate("box => { box.scrollTop = 100 }")
    let_it_print()
    expect(tab.button("Follow the end")).to_be_visible()
    assert box.evaluate("box => box.scrollTop") == 100
    tab.button("Follow the end").click()
    expect(box).to_contain_text("end of 2")
    # The calls that the test has answered are no longer asked for.
    expect(page.get_by_role("textbox", name="Result of go")).to_have_count(1)
    tab.button("Cancel").click()
    expect(tab.card("Output")).to_contain_text("The middle of stdout was dropped")


def test_output_and_results_are_in_their_order_and_in_every_form(tab, user):
    words = "many words " * 50
    text = f"# Title\n\n- **one** `a*b`\n  - two\n\n| a | b |\n|-|-|\n| 1 | {words} |\n\n{MARKUP}"
    text += " [go](javascript:alert(1)) ![far](/health?from=markdown)"
    shown = displaying(
        {"text/markdown": text, "text/plain": "its text"},
        {"application/json": '{"id": 12345678901234567890, "pad": "%s"}' % ("." * 80)},
        {"image/svg+xml": '<svg width="9" height="4"><script>alert(1)</script></svg>'},
        {"application/pdf": b"%PDF-1.4"},
        {"text/latex": "$x^2$"},
    )
    job = user.execute(f"print('début')\n{shown}\nprint('fin')")
    page = enter(tab, user, f"jobs/{job['id']}")
    expect(page.locator(".output").locator(".stdout, .result .form")).to_contain_text(
        ["début", "Title", '"id": 12345678901234567890,', "", "PDF, 8 B", "$x^2$", "fin"]
    )
    markdown = page.locator(".markdown")
    assert markdown.evaluate("it => it.scrollWidth <= it.clientWidth")
    expect(markdown.get_by_role("heading")).to_have_text("Title")
    expect(markdown.locator("strong, code, li li, td")).to_have_text(
        ["one", "a*b", "two", "1", words]
    )
    expect(markdown).to_contain_text(MARKUP)
    expect(markdown.locator("img, script, a")).to_have_count(0)
    expect(page.locator(".result img")).to_have_js_property("naturalWidth", 9)
    assert not [url for url in tab.requested if "from=markdown" in url]

    tab.button("Text").first.click()
    expect(page.locator(".result .form").first).to_have_text("its text")
    with page.expect_download() as download:
        tab.button("Save this result").nth(3).click()
    assert download.value.path().read_bytes() == b"%PDF-1.4"


def test_an_html_result_runs_nothing_and_loads_nothing(tab, user):
    with site("") as (decoy, paths):
        html = f"""<p id=text>inert</p><script>text.textContent = "ran"</script>
            <img src="{decoy}/img"><link rel=stylesheet href="{decoy}/link">
            <style>@import "{decoy}/import";</style><iframe src="{decoy}/frame"></iframe>
            <meta http-equiv=refresh content="0;{decoy}/refresh"><img src="/health?from=frame">
            <a href="{decoy}/click" target=_top>a link</a>"""
        job = user.execute(displaying({"text/html": html}))
        page = enter(tab, user, f"jobs/{job['id']}")
        expect(page.locator("iframe")).to_have_attribute("sandbox", "")
        frame = page.frame_locator("iframe")
        frame.get_by_text("a link").click()
        page.frames[1].wait_for_load_state()
        expect(frame.locator("#text")).to_have_text("inert")
        expect(frame.locator("body")).to_have_css("margin", "0px")  # its own stylesheet does load
        assert paths == []
    assert [breach for breach in tab.breaches if "from=frame" in breach]
    tab.breaches.clear()


def test_it_shows_whose_job_it_is_with_its_inputs_and_all_its_files(tab, user):
    long_name = "long" * 60
    code = f"for name in [*range(250), '{long_name}']: open(str(name), 'w')\nprint(41)"
    job = user.execute(
        code,
        metadata={"a": False, "b": 0, "c": "", "d": 2**63 - 1, "e": None},
        stdin=base64.b64encode("entrée".encode()).decode(),
        stdin_encoding="base64",
        files=[{"path": "in/data.csv", "content": "a,b"}],
        expected_output="42",
        limits=PATIENT,
    )
    page = enter(tab, user, f"jobs/{job['id']}")
    labels = ["a false", "b 0", 'c ""', f"d {2**63 - 1}", "e null"]
    expect(tab.card("Details").locator(".tag")).to_have_text(labels)
    expect(tab.card("Details").get_by_role("link", name=job["owner"])).to_be_visible()
    expect(page.locator(".notice")).to_have_text('Wrong output Line 1: expected "42", got "41"')
    tab.button("in/data.csv").click()
    expect(tab.card("Input").locator("pre")).to_have_text(["entrée", "42", "a,b"])

    tab.button("Show more (51 left)").click()
    expect(tab.card("Files").get_by_role("link")).to_have_count(251)
    page.get_by_label("Filter the files").fill("LONG")
    expect(tab.card("Files").get_by_role("link")).to_have_text([long_name])
    expect_fit(page)


def test_the_line_that_failed_is_marked_in_every_language(tab, user):
    installed = [language["name"] for language in user.items("/languages")]
    bodies = [{"language": name, "code": code} for name, code in FAILING if name in installed]
    bodies.append({"code": "\ufeff" + "pass\r\n" * 1500 + "import nothing_by_this_name"})
    batch = {"defaults": {"limits": PATIENT}, "jobs": bodies}
    *others, last = user.post("/batch", batch).expect(200)["items"]
    page = enter(tab, user, f"jobs/{last['id']}")
    marked = page.locator(".line.marked")
    expect(marked).to_have_attribute("data-line", "1501")
    expect(marked).to_contain_text(last["error"]["hint"])
    page.set_viewport_size({"width": 1280, "height": 1200})
    expect(marked).to_be_in_viewport()
    for job in others:
        tab.visit(f"jobs/{job['id']}")
        expect(page.get_by_role("heading", level=1)).to_have_text(job["id"])
        assert marked.evaluate_all("all => all.map(line => line.dataset.line)") == ["3"], job

    def line_in(language, status, stderr):
        job = {"language": language, "status": status, "stderr": stderr, "error": {"type": status}}
        found = tab.call("lib/failed-line.js", "failedLine", job, {"code": "class Sum {}"})
        return found and found["line"]

    assert [line_in(*printed) for printed in PRINTED] == [3] * len(PRINTED)
    assert line_in("bash", "failed", "main.c:3:1: error: in a file that the script wrote\n") is None


def test_a_job_shows_its_connections_and_its_replica(context, start_service):
    with WebHost("web.test") as host:
        service = start_service("--start", "cold", "--node", "n1", *flags_for(host), env=NO_PROXY)
        code = f"curl -s {host.url}/hello"
        job = service.client.execute(code, language="bash", network=True, limits=PATIENT)
    tab = Tab(context, service.url)
    with closing(tab.page):
        tab.visit(f"jobs/{job['id']}")
        expect(tab.card("Connections")).to_contain_text(host.pattern)
        expect(tab.card("Details")).to_contain_text("Replican1")
    assert not tab.errors

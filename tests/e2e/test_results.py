"""Rich results, in one-shot runs and in sessions."""

import json

import pytest
from support.jobs import COLD
from support.running import warnings_of
from support.sessions import PLOT, Session, pictures

IMAGE = "from PIL import Image\nimage = Image.new('{mode}', (7, 5))\n"
RICH = """
class Rich:
    def __repr__(self): return 'plain'
    def _repr_html_(self): return '<b>bold</b>'
    def _repr_markdown_(self): return '**bold**', {'ignored': 'metadata'}
    def _repr_svg_(self): return '<svg/>'
    def _repr_json_(self): return {'a': [1]}
    def _repr_jpeg_(self): return b'\\xff\\xd8'
    def _repr_latex_(self): raise NotImplementedError
    def _repr_png_(self): return None
"""


@pytest.fixture(scope="module")
def session(client):
    with Session(client) as made:
        yield made


@pytest.fixture(params=["one-shot", "session"])
def run(request, client, session):
    def succeed(code):
        job = client.execute(code) if request.param == "one-shot" else session.run(code)
        assert (job["status"], job["stderr"]) == ("succeeded", ""), job
        return job

    return succeed


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("plt.show()\nplt.show()", 1),
        ("plt.figure()\nplt.plot([2])\nplt.show(block=False)", 2),
        ("display(plt.gcf())\nplt.show()", 1),
        ("plt.gcf().show()\nplt.show()", 1),
        ("plt.switch_backend('svg')\nplt.plot([1])\nplt.show()", 1),
        ("plt.close()", 0),
    ],
)
def test_each_figure_comes_once(run, code, count):
    assert len(pictures(run(PLOT + code + "\nplt.switch_backend('agg')"))) == count


def test_a_cold_start_shows_figures_too(start_service):
    client = start_service(*COLD).client
    assert len(pictures(client.execute(PLOT + "plt.show()", limits={"timeout_ms": 60000}))) == 1
    assert len(pictures(Session(client).run(PLOT))) == 1


def test_only_a_session_shows_a_figure_that_was_left_open(client, session):
    assert client.execute(PLOT)["results"] == []
    job = session.run(PLOT + "'value'")
    assert [list(result) for result in job["results"]] == [
        ["image/png", "text/plain"],
        ["text/plain"],
    ]
    assert session.run("pass")["results"] == []


@pytest.mark.parametrize("end", ["figure", "plt.show()\nfigure", "1 / 0", "exit()"])
def test_a_figure_comes_once_however_the_call_ends(session, end):
    assert len(pictures(session.run(f"{PLOT}figure = plt.gcf()\n{end}"))) == 1
    assert len(pictures(session.run("figure"))) == 1


def test_figures_that_cannot_be_drawn_do_not_haunt_later_calls(session):
    job = session.run(PLOT + "for _ in range(3):\n    plt.figure().suptitle('$\\\\nonsense$')")
    assert (job["error"]["type"], len(pictures(job))) == ("ValueError", 1)
    after = session.run("pass")
    assert (after["status"], after["results"]) == ("succeeded", [])


def test_an_interrupted_call_does_not_wait_to_draw(session):
    job_id = session.start(PLOT + "import time\nprint('drawn')\ntime.sleep(600)")
    job = session.client.post(f"/jobs/{job_id}/cancel").expect(200)
    assert (job["results"], job["warnings"], session.run("pass")["results"]) == ([], [], [])


@pytest.mark.parametrize("mode", ["RGBA", "CMYK", "F", "P"])
def test_pillow_images(run, mode):
    job = run(IMAGE.format(mode=mode) + "display(image)\nimage.show()")
    assert pictures(job) == [(7, 5), (7, 5)]


def test_a_dataframe_is_text_and_html(run):
    job = run("import pandas as pd\ndisplay(pd.DataFrame({'<i>': range(100000)}))")
    [result] = job["results"]
    assert "99999" in result["text/plain"]
    assert "<th>&lt;i&gt;</th>" in result["text/html"]
    assert len(json.dumps(result)) < 5000


def test_repr_methods(run):
    instance, its_class = run(RICH + "display(Rich(), Rich)")["results"]
    assert list(its_class) == ["text/plain"]
    assert instance == {
        "text/plain": "plain",
        "text/html": "<b>bold</b>",
        "text/markdown": "**bold**",
        "image/svg+xml": "<svg/>",
        "application/json": '{"a": [1]}',
        "image/jpeg": "/9g=",
    }


def test_a_mime_bundle_and_odd_text(run):
    job = run(
        "class Bundle:\n"
        "    def _repr_mimebundle_(self, **_):\n"
        "        return {'text/plain': '\\0\\ud800', 'text/csv': 'a,b', 'no type\\n': 'x'}\n"
        "display(Bundle())"
    )
    assert job["results"] == [{"text/plain": "\0\\ud800", "text/csv": "a,b"}]


def test_results_are_bounded_in_number(run):
    job = run("for n in range(150):\n    display(n)")
    assert (len(job["results"]), warnings_of(job)) == (100, ["results_omitted"])


def test_results_are_bounded_in_size(run):
    huge = "class Huge:\n    def _repr_html_(self): return 'x' * 20_000_000\n"
    job = run(huge + "display(Huge(), 'y' * 3_000_000, 'small')")
    assert [len(result["text/plain"]) for result in job["results"]] == [2**20 + 3, 7]
    assert warnings_of(job) == ["results_omitted"]


def test_results_are_kept_with_the_job(client):
    job = client.execute("display('kept')")
    assert client.job(job["id"])["results"] == [{"text/plain": "'kept'"}]


def test_plotlys_show_adds_a_result_to_a_single_run(client):
    code = "import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[4, 2])).show()"
    job = client.execute(code)
    (result,) = job["results"]
    assert json.loads(result["application/vnd.plotly.v1+json"])["data"][0]["y"] == [4, 2]
    assert ("Plotly.newPlot" in result["text/html"], job["stdout"]) == (True, "")

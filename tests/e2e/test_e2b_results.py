"""What run_code gives E2B's real Python client: charts, tables, JSON, and large values."""

import time

import pytest
from support.e2b_clients import e2b_pointed_at

interpreter = pytest.importorskip("e2b_code_interpreter", reason="it needs Python 3.11")

IMPORTS = "import datetime, matplotlib.pyplot as plt, numpy as np, pandas as pd"


@pytest.fixture(scope="module")
def sandbox(service):
    with e2b_pointed_at(service):
        made = interpreter.Sandbox.create()
    made.run_code(f"{IMPORTS}; plt.rcParams['figure.dpi'] = 20")
    yield made
    made.kill()


def result_of(sandbox, code):
    execution = sandbox.run_code(code)
    assert execution.error is None, execution.error.traceback
    return execution.results[0]


def chart_of(sandbox, code):
    result = result_of(sandbox, f"{code}; plt.show()")
    assert result.png and not result.extra
    return result.chart


def fields(chart, *names):
    return [tuple(getattr(each, name) for name in names) for each in chart.elements]


def test_a_line_chart(sandbox):
    chart = chart_of(
        sandbox,
        "plt.plot([1, 2, 3], [1, np.nan, 100], label='a'); plt.plot([1], [0.1 + 0.2]);"
        "plt.axhline(5); plt.yscale('log'); plt.xticks([1, 3], ['one', 'three']);"
        "plt.title('T'); plt.xlabel('Time (s)'); plt.ylabel('Mass [kg]')",
    )
    assert (chart.type, chart.title, chart.x_label) == ("line", "T", "Time (s)")
    assert (chart.x_unit, chart.y_unit, chart.x_scale, chart.y_scale) == (
        "s",
        "kg",
        "linear",
        "log",
    )
    assert (chart.x_ticks, chart.x_tick_labels) == ([1, 3], ["one", "three"])
    assert fields(chart, "label", "points") == [
        ("a", [(1, 1), (3, 100)]),
        ("Line 1", [(1, 0.1 + 0.2)]),
    ]


DAYS = [("2024-01-01T00:00:00", 1), ("2024-01-02T00:00:00", 2), ("2024-01-03T00:00:00", 3)]


@pytest.mark.parametrize(
    ("code", "kind", "scale", "points"),
    [
        (
            "plt.scatter(['a', 'b'], [1, 2], c=[1, 2]); plt.colorbar()",
            "scatter",
            "categorical",
            [("a", 1), ("b", 2)],
        ),
        ("plt.plot([datetime.date(2024, 1, 1)], [1], 'o')", "scatter", "datetime", DAYS[:1]),
        ("pd.Series([1, 2, 3], pd.date_range('2024', periods=3)).plot()", "line", "datetime", DAYS),
        (
            "plt.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0])",
            "line",
            "linear",
            [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)],
        ),
    ],
)
def test_points_are_the_values_that_were_plotted(sandbox, code, kind, scale, points):
    chart = chart_of(sandbox, code)
    assert (chart.type, chart.x_scale, chart.elements[0].points) == (kind, scale, points)


@pytest.mark.parametrize(
    ("code", "bars"),
    [
        ("plt.barh(['a', 'b'], [1, -2], xerr=1)", [("a", "Group 0", 1), ("b", "Group 0", -2)]),
        ("pd.DataFrame({'x': [1], 'y': [2]}, ['a']).plot.bar()", [("a", "x", 1), ("a", "y", 2)]),
        ("plt.hist([0, 1, 4], bins=2, label='n')", [("1", "n", 2), ("3", "n", 1)]),
    ],
)
def test_bars(sandbox, code, bars):
    chart = chart_of(sandbox, code)
    assert (chart.type, fields(chart, "label", "group", "value")) == ("bar", bars)


@pytest.mark.parametrize("options", ["", "vert=False, patch_artist=True, showmeans=True"])
def test_boxes(sandbox, options):
    chart = chart_of(sandbox, f"plt.boxplot([[1, 2, 3, 4, 50], [7, 7]], {options})")
    names = "label", "min", "first_quartile", "median", "third_quartile", "max", "outliers"
    assert chart.type == "box_and_whisker"
    assert fields(chart, *names) == [("1", 1, 2, 3, 4, 4, [50]), ("2", 7, 7, 7, 7, 7, [])]


def test_subplots_with_a_pie_and_a_picture(sandbox):
    code = "f, (a, b) = plt.subplots(2); f.suptitle('Both');"
    code += "a.pie([1, 3], labels='xy'); b.imshow([[1]])"
    chart = chart_of(sandbox, code)
    assert (chart.type, chart.title) == ("superchart", "Both")
    assert fields(chart, "type") == [("pie",), ("unknown",)]
    assert fields(chart.elements[0], "label", "angle", "radius") == [("x", 90, 1), ("y", 270, 1)]


def test_a_data_frame(sandbox):
    columns = "{'n': [1, np.nan], 7: pd.to_datetime(['2024-01-01', None]), 'o': [{1}, 'x']}"
    result = result_of(sandbox, f"pd.DataFrame({columns}, ['i', 'j'])")
    assert result.data == {"n": [1, None], "7": [DAYS[0][0], None], "o": ["{1}", "x"]}
    assert result.html and result.is_main_result


def test_json(sandbox):
    value = "{np.int64(1): np.eye(1), (1, 2): [np.float32(0.5), np.inf], None: datetime.date.min}"
    assert result_of(sandbox, value).json == {
        "1": [[1]],
        "(1, 2)": [0.5, None],
        "null": "0001-01-01",
    }
    for no_json in ("[object()]", "a = []; a.append(a); a", "'text'"):
        assert result_of(sandbox, no_json).json is None
    long = result_of(sandbox, "list(range(5000))")
    assert (long.json, long.text.endswith("4999]")) == (list(range(5000)), True)


def test_a_native_session_gets_none_of_this(client):
    path = f"/sessions/{client.post('/sessions', {}).expect(201)['id']}"
    code = f"{IMPORTS}; plt.plot([1]); plt.show(); display(pd.DataFrame([1])); import sys\n"
    code += "raise ValueError(f\"{'_cordon.e2b_forms' in sys.modules}\" + 'x' * 9000)"
    job = client.post(f"{path}/execute", {"code": code}).expect(200)
    client.delete(path)
    assert (len(job["results"]), "e2b" in str(job["results"])) == (2, False)
    assert job["error"]["message"] == "False".ljust(8192, "x")


def test_timestamps_are_nanoseconds(sandbox):
    lines = []
    sandbox.run_code("print()", on_stdout=lines.append)
    assert type(lines[0].timestamp) is int
    assert abs(lines[0].timestamp - time.time_ns()) < 600e9


def test_an_errors_value_is_whole(sandbox):
    sandbox.run_code("class Answer(BaseException): pass")
    execution = sandbox.run_code("for n in range(101): display(n)\nraise Answer('é' * 3_000_000)")
    assert (execution.error.name, execution.error.value == "é" * 3_000_000) == ("Answer", True)
    assert (len(execution.results), execution.logs.stderr) == (100, [])
    assert len(execution.error.traceback) < 10_000

    error = sandbox.run_code("raise Answer('x' * (16 << 20))").error
    assert (error.name, "at most 15 MiB" in error.value) == ("OverflowError", True)
    error = sandbox.run_code("throw new RangeError('x'.repeat(2e6))", language="js").error
    assert (error.name, len(error.value)) == ("RangeError", 2_000_000)


def test_variables_can_arrive_as_one_large_literal(sandbox):
    assert sandbox.run_code(f"locals().update(text={'QUJD' * 1_500_000!r})").error is None
    assert sandbox.run_code("(lambda: len(text))()").text == "6000000"


def test_a_failed_install_is_no_error(sandbox):
    execution = sandbox.run_code("!pip install --retries 0 no-such-package")
    assert (execution.error, "--allow-packages" in "".join(execution.logs.stderr)) == (None, True)

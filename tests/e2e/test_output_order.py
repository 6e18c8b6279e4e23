"""The order in which a job made its output and its results."""

import pytest


def in_order(job):
    """The pieces of a job's output, with each result as its plain text in a list."""
    rest = {name: job[name].encode() for name in ("stdout", "stderr")} | {"results": job["results"]}
    pieces = []
    for item in job["output_order"]:
        source, size = item["from"], item["size"]
        piece, rest[source] = rest[source][:size], rest[source][size:]
        pieces.append(
            [each["text/plain"] for each in piece] if source == "results" else piece.decode()
        )
    assert not any(rest.values())
    return pieces


@pytest.fixture(scope="module")
def call(client):
    session = f"/sessions/{client.post('/sessions', {}).expect(201)['id']}"
    yield lambda code, **fields: client.post(f"{session}/execute", {"code": code, **fields}).expect(
        200
    )
    client.delete(session)


@pytest.mark.parametrize("line_buffered", [True, False])
def test_each_result_has_its_place_in_the_output(client, call, line_buffered):
    code = "for n in range(20):\n    print('é', n, end='')\n    display(n)\nprint('end')"
    expected = [piece for n in range(20) for piece in (f"é {n}", [str(n)])] + ["end\n"]
    for run in (client.execute, call):
        job = run(code, line_buffered=line_buffered)
        assert in_order(job) == in_order(client.job(job["id"])) == expected


def test_a_traceback_follows_the_results(client):
    *pieces, traceback = in_order(client.execute("display(1, 2)\nprint('then')\n1 / 0"))
    assert pieces == [["1", "2"], "then\n"]
    assert traceback.startswith("Traceback")


def test_an_updated_result_keeps_its_place(call):
    job = call("print('a')\nshown = display(1, display_id=True)\nprint('b')\nshown.update(2)")
    assert in_order(job) == ["a\n", ["2"], "b\n"]


def test_a_result_keeps_its_place_in_output_whose_middle_was_dropped(client):
    code = "print('x' * 5000)\ndisplay(1)\nprint('last')"
    assert in_order(client.execute(code, limits={"output_bytes": 100}))[1:] == [["1"], "last\n"]


def test_the_usual_order_is_not_spelled_out(client):
    assert "output_order" not in client.execute("print(1)\ndisplay(2)")

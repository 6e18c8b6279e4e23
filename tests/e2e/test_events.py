"""A job's server-sent events."""

import itertools

from support.jobs import SLEEPER, cancel

BY_TURNS = """
import sys, time
for n in range(3):
    print('out', n)
    time.sleep(0.05)
    print('err', n, file=sys.stderr)
    time.sleep(0.05)
"""


def text_of(events, name):
    return "".join(event.data["text"] for event in events if event.name == name)


def turns(events):
    """[(stream, text)], with the pieces of each turn joined."""
    output = (event for event in events if event.name in ("stdout", "stderr"))
    groups = itertools.groupby(output, lambda event: event.name)
    return [(name, text_of(group, name)) for name, group in groups]


def test_output_and_usage_arrive_while_the_job_runs(client):
    job_id = client.submit(**SLEEPER)["id"]
    events, seen = client.events(job_id), []
    while text_of(seen, "stdout") != "asleep\n" or "usage" not in [event.name for event in seen]:
        seen.append(next(events))
    usage = next(event.data for event in seen if event.name == "usage")
    assert {"cpu_ms", "memory_bytes", "wall_ms"} <= set(usage)

    job = cancel(client, job_id)
    *others, done = events
    assert (done.name, done.data) == ("done", job)
    assert {event.name for event in others} <= {"usage"}


def test_a_late_reader_gets_the_streams_in_the_same_order(client):
    job_id = client.submit(BY_TURNS)["id"]
    live = list(client.events(job_id))
    assert text_of(live, "stdout") == "out 0\nout 1\nout 2\n"
    assert text_of(live, "stderr") == "err 0\nerr 1\nerr 2\n"
    assert turns(client.events(job_id)) == turns(live)


def test_every_id_resumes_with_exactly_what_followed_it(client):
    job_id = client.submit(BY_TURNS)["id"]
    events = list(client.events(job_id))
    assert len({event.id for event in events}) == len(events)
    for position, event in enumerate(events[:-1]):
        rest = list(client.events(job_id, after=event.id))
        assert turns(rest) == turns(events[position + 1 :])
        assert rest[-1] == events[-1]
    after_done = client.get(f"/jobs/{job_id}/events", headers={"Last-Event-ID": events[-1].id})
    assert after_done.status == 204


def test_a_made_up_id_is_refused(client):
    job_id = client.execute("pass")["id"]
    for made_up in ("x", "1-2", "1-2-3-4-5-6-7", "-1-0-0-0", "9" * 80):
        answer = client.get(f"/jobs/{job_id}/events", headers={"Last-Event-ID": made_up})
        assert answer.expect(400)["field"] == "Last-Event-ID"


def test_long_output_is_never_split_inside_a_character(client):
    job_id = client.submit("print('a' + '€😀' * 40000, end='')")["id"]
    for _ in ("while it runs", "from the store"):
        assert text_of(client.events(job_id), "stdout") == "a" + "€😀" * 40000


def test_only_the_kept_start_is_streamed(client):
    job_id = client.submit("for n in range(5000): print(n)", limits={"output_bytes": 1000})["id"]
    *events, done = client.events(job_id)
    streamed = text_of(events, "stdout")
    assert done.data["stdout_truncated"]
    assert done.data["stdout"].startswith(streamed)
    assert streamed.startswith("0\n1\n")
    assert "".join(f"{n}\n" for n in range(5000)).startswith(streamed)
    assert text_of(client.events(job_id), "stdout") == streamed


def test_a_denial_is_an_event(client):
    job_id = client.submit("open('/usr/planted', 'w')")["id"]
    *events, done = client.events(job_id)
    denials = [event.data for event in events if event.name == "denial"]
    assert [denial["kind"] for denial in denials] == ["filesystem"]
    assert denials[0]["target"] == done.data["denials"][0]["target"]


def test_the_end_of_long_output_is_followed_while_the_job_runs(client):
    code = "import time\nprint('é' * 50_000 + 'the end')\ntime.sleep(100)"
    job = client.submit(code, limits={"output_bytes": 1000, "timeout_ms": 120_000})
    tails = (event for event in client.events(job["id"]) if event.name == "tail")
    last = next(tail for tail in tails if tail.data["stdout"]["text"].endswith("\n"))
    assert last.data == {"stdout": {"omitted_bytes": 99_008, "text": "é" * 246 + "the end\n"}}
    client.post(f"/jobs/{job['id']}/cancel").expect(200)
    assert "tail" not in [event.name for event in client.events(job["id"], after=last.id)]

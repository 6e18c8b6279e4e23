"""A lone process's exit is reported before its memory is freed. It must never run on after that."""

import platform

import pytest

EXIT_GROUP = {"x86_64": 231, "aarch64": 94}[platform.machine()]

PRELUDE = f"""
import ctypes, os, signal, threading, time
def exit_ahead(code):
    ctypes.CDLL(None).syscall({EXIT_GROUP}, code, ctypes.c_ulong(0x636F72646F6E))
"""


@pytest.fixture(scope="module", autouse=True)
def needs_a_cgroup(client):
    if client.get("/health").json["isolation"]["cgroup"] == "none":
        pytest.skip("without a cgroup, usage comes from the real exit")


def test_the_code_is_the_calls_own(client):
    job = client.execute(PRELUDE + "print('before'); exit_ahead(256 + 7); print('after')")
    assert (job["status"], job["exit_code"], job["stdout"]) == ("failed", 7, "before\n")


@pytest.mark.parametrize(
    "company",
    [
        "threading.Thread(target=time.sleep, args=(5,), daemon=True).start()",
        "os.fork() or (time.sleep(5), os._exit(0))",
    ],
)
def test_it_is_declined_while_anything_else_could_run(client, company):
    job = client.execute(f"{PRELUDE}{company}\nexit_ahead(7)\nprint('declined')")
    assert (job["status"], job["stdout"], job["denials"]) == ("succeeded", "declined\n", [])


def test_it_does_not_end_a_sessions_call(client):
    path = f"/sessions/{client.post('/sessions', {}).expect(201)['id']}"
    job = client.post(f"{path}/execute", {"code": PRELUDE + "exit_ahead(7); print('on')"}).expect(
        200
    )
    client.delete(path).expect(200)
    assert (job["status"], job["stdout"]) == ("succeeded", "on\n")

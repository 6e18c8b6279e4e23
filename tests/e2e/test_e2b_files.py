"""Watchers, uploads, signed URLs and metrics, through E2B's real Python client."""

import asyncio
import gzip
import random
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.jobs import COLD
from support.running import started
from support.service import Service

e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")

RAW = {"Content-Type": "application/octet-stream"}


@pytest.fixture(scope="module")
def service():
    with started(Service(*COLD, "--max-limit", "disk_mb=48")) as made:
        made.flags += ["--listen", made.url.removeprefix("http://")]  # A client keeps its URL.
        yield made


@pytest.fixture
def sandbox(service):
    with e2b_pointed_at(service), e2b.Sandbox.create() as made:
        yield made


# Watching


def news(watcher):
    return [f"{event.type.value} {event.name}" for event in watcher.get_new_events()]


def test_each_kind_of_change(sandbox):
    sandbox.files.make_dir("old")
    watcher = sandbox.files.watch_dir("~")
    sandbox.commands.run("echo >a; chmod 600 a; mv a b; rm b; echo >old/unseen; echo >/tmp/unseen")
    assert news(watcher) == ["create a", "write a", "chmod a", "rename a", "create b", "remove b"]
    assert news(watcher) == []
    watcher.stop()
    with pytest.raises(e2b.NotFoundException, match="no watcher"):
        watcher.stop()


def test_an_upload_is_seen_as_a_write(sandbox):
    watcher = sandbox.files.watch_dir("/home/user", include_entry=True)
    sandbox.files.write("a", "one")
    assert news(watcher) == ["create a", "write a"]
    sandbox.files.write("a", "three")
    (event,) = watcher.get_new_events()
    assert (event.type.value, event.entry.path, event.entry.size) == ("write", "/home/user/a", 5)
    sandbox.files.remove("a")
    assert [event.entry for event in watcher.get_new_events()] == [None]


def test_a_recursive_watcher_follows_directories_but_no_link(sandbox):
    run = sandbox.commands.run
    run("mkdir -p top/old /tmp/outside; ln -s /tmp/outside top/link")
    watcher = sandbox.files.watch_dir("top", recursive=True)
    second = sandbox.files.watch_dir("top/old")
    run("mkdir -p top/a/b; echo >top/a/b/f; echo >top/link/unseen; ln -s /tmp top/new-link")
    assert set(news(watcher)) == {
        *("create a", "create a/b", "create a/b/f", "write a/b/f", "create new-link")
    }
    run("mv top/a top/c; mv top/old /tmp/old")
    assert news(watcher) == ["rename a", "create c", "rename old"]
    run("rm top/c/b/f; mkdir /tmp/old/d /tmp/unseen")
    assert (news(watcher), news(second)) == (["remove c/b/f"], ["create d"])


def test_the_root_is_watched_without_the_systems_folders(sandbox):
    watcher = sandbox.files.watch_dir("/", recursive=True)
    sandbox.files.write("/report.md", "text")
    sandbox.commands.run("mkdir /tmp/d")
    assert news(watcher) == ["create report.md", "write report.md", "create tmp/d"]


def test_what_cannot_be_watched(sandbox):
    sandbox.commands.run("touch file; ln -s /etc link")
    with pytest.raises(e2b.FileNotFoundException):
        sandbox.files.watch_dir("missing")
    for path in ("file", "link", "link/ssl", "/usr", "/proc"):
        with pytest.raises(e2b.InvalidArgumentException):
            sandbox.files.watch_dir(path)


def test_watchers_are_bounded(sandbox):
    flooded = sandbox.files.watch_dir("~")
    sandbox.commands.run("mkdir {1..10050}")
    assert news(flooded) == [f"create {number}" for number in range(1, 10001)]
    with pytest.raises(e2b.RateLimitException, match="changes were missed"):
        flooded.get_new_events()
    flooded.stop()
    with pytest.raises(e2b.RateLimitException, match="8192 directories"):
        sandbox.files.watch_dir("~", recursive=True)
    for _ in range(32):
        sandbox.files.watch_dir("/tmp")
    with pytest.raises(e2b.RateLimitException, match="at most 32 watchers"):
        sandbox.files.watch_dir("/tmp")


def watching_threads(service):
    tasks = Path(f"/proc/{service.process.pid}/task")
    names = []
    for task in tasks.iterdir():
        try:
            names.append((task / "comm").read_text())
        except OSError:
            continue
    return names.count("session-watch\n")


def test_a_streamed_watch_ends_by_name_at_a_pause(service):
    async def scenario():
        async with await e2b.AsyncSandbox.create() as sandbox:
            events, ends = asyncio.Queue(), asyncio.Queue()
            stopped = await sandbox.files.watch_dir("/tmp", events.put_nowait)
            await sandbox.files.make_dir("/tmp/d")
            assert (await events.get()).name == "d"
            assert watching_threads(service) >= 1
            await stopped.stop()
            await asyncio.to_thread(wait_for, lambda: not watching_threads(service))

            await sandbox.files.watch_dir("/tmp", events.put_nowait, on_exit=ends.put_nowait)
            await sandbox.pause()
            assert "paused" in str(await ends.get())
            await asyncio.to_thread(wait_for, lambda: not watching_threads(service))

    with e2b_pointed_at(service):
        asyncio.run(scenario())


# Uploads


@pytest.mark.parametrize("compressed", [False, True])
def test_raw_uploads(sandbox, compressed):
    data = random.Random(1).randbytes(300_000) + bytes(3 << 20)
    for content, whole in [(iter([data[:7], data[7:]]), data), (data, data), (b"", b"")]:
        sandbox.files.write("d/f", content, gzip=compressed, use_octet_stream=True)
        assert sandbox.files.read("d/f", format="bytes", gzip=compressed) == whole


def local_path(service, url):
    assert url.startswith(f"{service.url}/files?")
    return url.removeprefix(service.url)


def test_bad_gzip_leaves_the_old_file(sandbox, service):
    path, whole = local_path(service, sandbox.upload_url("f")), gzip.compress(b"ab")

    def upload(body, **headers):
        return service.client.post(
            path, body=body, headers=RAW | {"Content-Encoding": "gzip"} | headers
        )

    upload(whole + whole).expect(200)
    for damaged in (b"", b"plain", whole[:-1], whole + b"more", whole[:-5] + b"\xff" + whole[-4:]):
        assert "not whole gzip" in upload(damaged).expect(400)["message"]
    assert "br is not" in upload(whole, **{"Content-Encoding": "br"}).expect(400)["message"]
    assert "disk_mb" in upload(gzip.compress(bytes(1 << 20)) * 50).expect(507)["message"]
    assert sandbox.files.read("f") == "abab"


def test_metadata(sandbox):
    files, metadata = sandbox.files, {"owner": "Ada L.", "empty": ""}
    try:
        written = files.write("a", "text", metadata={"Owner": "Ada L.", "empty": ""})
    except e2b.InvalidArgumentException as refusal:
        if "Linux 6.6" in str(refusal):
            pytest.skip(str(refusal))
        raise
    assert written.metadata == files.rename("a", "b").metadata == metadata
    assert [each.metadata for each in files.list("~")] == [metadata]
    with pytest.raises(e2b.InvalidArgumentException, match="4096 bytes"):
        files.write("b", "", metadata={"large": "x" * 5000})
    sandbox.pause()
    sandbox.connect()
    assert files.get_info("b").metadata == metadata
    files.write("b", "replaced")
    assert files.get_info("b").metadata is None


def test_a_path_that_cannot_be_used_is_an_invalid_argument(sandbox):
    files = sandbox.files
    sandbox.commands.run("mkdir -p /large_tool_results full/x other")
    files.write("/large_tool_results/1", "kept")
    assert sandbox.commands.run("cat /large_tool_results/1").stdout == "kept"
    for misuse in (
        lambda: files.write("/usr/mine", ""),
        lambda: files.write("/usr/mine", "", use_octet_stream=True),
        lambda: files.write("full", ""),
        lambda: files.read("/etc/passwd"),
        lambda: files.get_info("/etc/passwd"),
        lambda: files.list("/usr"),
        lambda: files.make_dir("/usr/mine"),
        lambda: files.remove("/usr/bin"),
        lambda: files.rename("other", "full"),
    ):
        with pytest.raises(e2b.InvalidArgumentException):
            misuse()


# Signed URLs


def test_a_signed_url_opens_one_path_for_one_operation(sandbox, service):
    client, name = service.client, "a b+é&.html"
    with e2b.Sandbox.create() as other:
        other.files.write(name, "other")
        upload = local_path(service, sandbox.upload_url(name, user="user"))
        client.post(upload, body=b"<b>mine", headers=RAW).expect(200)
        download = local_path(service, sandbox.download_url(name, use_signature_expiration=600))
        answer = client.get(download)
        assert answer.body == b"<b>mine"
        assert "attachment" in answer.headers["Content-Disposition"]
        others = local_path(service, other.download_url(name))
        assert client.get(others).body == b"other"

    for refused in (
        client.get(others),
        client.get(upload),
        client.post(download, body=b"", headers=RAW),
        client.get(download.replace("path=a", "path=b")),
        client.get(download.replace("expiration=", "expiration=1")),
        client.get(download.partition("&signature_expiration")[0]),
        client.get("/files?path=a"),
    ):
        assert refused.status == 401
    expired = local_path(service, sandbox.download_url(name, use_signature_expiration=-5))
    assert "expired" in client.get(expired).expect(401)["message"]


def test_a_signature_is_not_split_into_another_path_and_user(sandbox, service):
    signature = sandbox.download_url("a:write:b").partition("&signature=")[2]
    as_user = {"Authorization": "Basic dXNlcjo="}
    path = f"/files?path=a&username=b:read:&signature={signature}"
    assert "any user but" in service.client.post(path, body=b"x", headers=RAW | as_user).text
    assert not sandbox.files.exists("a")


def test_a_signed_url_outlasts_a_restart_but_opens_no_paused_sandbox(sandbox, service):
    sandbox.files.write("f", "kept")
    download = local_path(service, sandbox.download_url("f"))
    service.restart()
    assert service.client.get(download).body == b"kept"
    sandbox.pause()
    assert "paused" in service.client.get(download).expect(502)["message"]


def test_a_signed_url_ends_with_the_key_that_made_it(start_service):
    service = start_service(*COLD)
    with e2b_pointed_at(service, service.create_key("agent")):
        sandbox = e2b.Sandbox.create()
        sandbox.files.write("f", "secret")
        download = local_path(service, sandbox.download_url("f"))
    assert service.client.get(download).body == b"secret"
    service.command("keys", "revoke", "agent")
    service.rotate_key("agent")
    wait_for(lambda: service.client.get(download).status == 401, "the URL to end with its key")


# Metrics


def test_metrics(sandbox):
    before = sandbox.get_metrics()[-1]
    sandbox.commands.run("head -c 20000000 /dev/zero >file")
    spinner = sandbox.commands.run("while :; do :; done", background=True)
    wait_for(lambda: sandbox.get_metrics()[-1].cpu_used_pct > 0, "the CPU time to show")
    spinner.kill()
    samples = sandbox.get_metrics()
    assert len(samples) >= 2
    assert [each.timestamp for each in samples] == sorted(each.timestamp for each in samples)
    now = samples[-1]
    assert 20_000_000 <= now.disk_used - before.disk_used < 21_000_000
    assert 20_000_000 < now.mem_used < now.mem_total == sandbox.get_info().memory_mb << 20
    assert (now.disk_total, now.cpu_count) == (48 << 20, 1)
    assert sandbox.get_metrics(end=datetime.now() - timedelta(hours=1)) == []
    assert sandbox.get_metrics(start=datetime.now() + timedelta(hours=1)) == []
    sandbox.pause()
    assert sandbox.get_metrics() == []

"""A session's files come back as they were, and hostile ones reach nothing outside the sandbox."""

import json
import os
from pathlib import Path

import pytest
from support.jobs import COLD
from support.running import UNJUDGED
from support.sessions import Session, state_lost

TREES = (Path(__file__).parents[1] / "support" / "file_trees.py").read_text()


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(*COLD, *UNJUDGED)


@pytest.fixture(scope="module")
def client(service):
    return service.client


def python(session, code, *args):
    """Runs it as a program of its own, so that it leaves no variables."""
    return session.sh('python3 -S - "$@"', stdin=code, args=[str(one) for one in args])


def describe(session):
    return json.loads(python(session, TREES, "describe"))


@pytest.mark.parametrize("seed", range(2))
def test_random_trees_come_back_equal(client, seed):
    with Session(client, limits={"output_bytes": 4 << 20}) as session:
        python(session, TREES, "build", seed)
        first = describe(session)
        assert len(first) > 120
        snapshot = session.snapshot()
        assert describe(session) == first

        session.snapshot()
        python(session, TREES, "build", seed + 100)
        [fork] = session.fork()
        with fork:
            second = describe(session)
            fork.pause()
            assert describe(fork) == second != first
        session.restore(snapshot).expect(200)
        assert describe(session) == first


SAME_SIZE_AND_TIME = """
import os
was = os.stat("f")
with open("f", "r+b") as file:
    file.write(b"new")
os.utime("f", ns=(was.st_atime_ns, was.st_mtime_ns))
"""
THROUGH_A_MAPPING = """
import mmap
with open("f", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
    mapped[:3] = b"new" if mapped[0] else b""
"""


@pytest.mark.parametrize("change", [SAME_SIZE_AND_TIME, THROUGH_A_MAPPING], ids=["write", "mmap"])
def test_a_change_that_leaves_the_modification_time_is_saved(client, change):
    with Session(client) as session:
        session.sh("yes old | head -c 2M > f; cat f > /dev/null")
        session.snapshot()
        python(session, change)
        session.pause()
        assert session.sh("head -c 4 f") == "new\n"


def test_a_mapping_that_outlasts_a_snapshot_is_saved_again(client):
    writer = """
import mmap, os, time
with open("f", "r+b") as file:
    mapped = mmap.mmap(file.fileno(), 0)
mapped[:3] = b"one"
open("mapped", "w").close()
while not os.path.exists("go"):
    time.sleep(0.01)
mapped[:3] = b"two"
"""
    with Session(client) as session:
        session.upload("writer.py", writer.encode()).expect(200)
        session.sh("yes old | head -c 2M > f; python3 -S writer.py & pid=$!")
        session.sh("until [ -e mapped ]; do sleep 0.01; done")
        session.snapshot()
        session.sh("touch go; while kill -0 $pid; do sleep 0.01; done")
        session.pause()
        assert session.sh("head -c 4 f") == "two\n"


def test_extended_attributes_come_back(client):
    with Session(client) as session:
        script = """import os
os.mkdir("d"); open("f", "w").close(); open("locked", "w").close(); os.link("f", "g")
try:
    for name in ("d", "f", "locked"):
        os.setxattr(name, "user.a", name.encode() + b"\\0\\xff")
        os.setxattr(name, "user.empty", b"")
except OSError:
    print("unsupported")
os.chmod("d", 0o500); os.chmod("f", 0o400); os.chmod("locked", 0)"""
        if python(session, script):
            pytest.skip("this kernel's tmpfs has no user attributes")
        assert [one["name"] for one in session.snapshot()["lost_files"]] == ["/workspace/locked"]
        session.pause()
        shown = """import os
print([{key: os.getxattr(name, key) for key in sorted(os.listxattr(name))} for name in "dg"])"""
        expected = [{"user.a": name + b"\0\xff", "user.empty": b""} for name in (b"d", b"f")]
        assert python(session, shown) == f"{expected}\n"


def test_the_top_of_the_root_comes_back(client):
    with Session(client) as session:
        session.sh("rmdir /mnt /app; echo file > /app; echo top > /report.md; mkdir /home/other")
        before = session.sh("ls -A / /home; cat /app /report.md")
        session.pause()
        assert session.sh("ls -A / /home; cat /app /report.md") == before


def test_links_out_lead_nowhere(service, client):
    decoy = service.directory / "decoy"
    decoy.mkdir()
    (decoy / "secret").write_text("outside")
    os.chmod(decoy, 0o777)
    os.chmod(decoy / "secret", 0o666)

    def look():
        return [(path, path.stat()) for path in (decoy, *decoy.iterdir())]

    before = look()
    with Session(client) as session:
        session.sh(
            f"rmdir /data; ln -s {decoy} /data; ln -s {decoy}/secret file; ln -s {decoy} dir"
        )
        session.sh(f"ln -s ../../../../..{decoy}/secret up; ln file hard; touch -hd 2001-01-01 *")
        snapshot = session.snapshot()
        session.sh("rm dir /data; mkdir dir /data; echo inside | tee dir/secret /data/secret")
        with_directories = session.snapshot()
        for one in (snapshot, with_directories, snapshot):
            session.restore(one).expect(200)
        assert session.sh("readlink /data hard; ! cat file") == f"{decoy}\n{decoy}/secret\n"
    assert [(path, was[:7], was.st_mtime_ns) for path, was in look()] == [
        (path, was[:7], was.st_mtime_ns) for path, was in before
    ]
    assert (decoy / "secret").read_text() == "outside"


def test_a_huge_sparse_file_costs_only_what_it_holds(client):
    with Session(client, limits={"disk_mb": 4}) as session:
        session.sh("cd /tmp; truncate -s 1P hole; echo end >> hole; truncate -s 4E empty")
        assert session.snapshot()["size_bytes"] < 20000
        session.pause()
        assert session.sh("tail -c 4 hole; stat -c '%s %b' hole empty") == (
            f"end\n{(1 << 50) + 4} 8\n{1 << 62} 0\n"
        )


def test_what_is_too_deep_to_save_is_named(client):
    with Session(client) as session:
        nest = "import os\nos.chdir('/tmp')\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')"
        python(session, nest)
        session.sh("echo kept > f")
        [lost] = session.snapshot()["lost_files"]
        assert lost["name"].startswith("/tmp/d/d/d/")
        session.pause()
        job = session.bash("cat f; find /tmp -mindepth 2000 -maxdepth 2000 | wc -l")
        assert job["stdout"] == "kept\n1\n"
        assert "/tmp/d/d/d/" in state_lost(job)


def test_files_that_change_meanwhile_do_not_spoil_a_snapshot(client):
    churn = "mkdir -p x/y; echo a > x/y/f; mv x z; rm -r z; ln -s /etc x; rm x"
    with Session(client) as session:
        session.sh(f"echo kept > f; (cd /tmp; while :; do {churn}; done) &")
        for snapshot in [session.snapshot() for _ in range(10)]:
            session.restore(snapshot).expect(200)
            assert session.sh("cat f; find /tmp -name passwd") == "kept\n"

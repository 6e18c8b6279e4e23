"""A sandbox's root: where programs can write, and what stays read-only, also in a session."""

import contextlib
import json
import os
import tempfile
import textwrap
from pathlib import Path

import pytest
from support import host
from support.running import (
    FORCE_COLD,
    LIGHT,
    UNJUDGED,
    denials_of,
    output_of,
    run,
    started,
    warnings_of,
)
from support.service import Service
from support.sessions import Session

PLACES = ["/workspace", "/tmp", "/home/user", "/mnt", "/app", "/data"]


@pytest.fixture(scope="module", params=host.IDENTITIES[:2])
def sandboxes(request):
    """The rules would block some of these attempts, so they are off."""
    with (
        host.running_as(request.param) as user,
        started(Service(*UNJUDGED, *LIGHT, **user)) as service,
    ):
        yield service.client


@pytest.fixture
def session(sandboxes):
    with Session(sandboxes) as made:
        yield made


def test_files_and_directories_are_renamed_and_linked_between_the_places(sandboxes, session):
    code = textwrap.dedent(f"""
        import os
        places = {PLACES}
        os.mkdir("tree"), open("tree/leaf", "w").write("whole")
        for old, new in zip(places, places[1:] + places[:1]):
            os.rename(old + "/tree", new + "/tree")
            os.link(new + "/tree/leaf", old + "/link")
        print(os.stat("tree/leaf").st_nlink, open("/var/tmp/link").read())
    """)
    assert output_of(sandboxes, code) == output_of(sandboxes, code, env=FORCE_COLD) == "7 whole\n"
    assert session.output(code) == "7 whole\n"


def test_mnt_data_can_be_made_and_is_private(sandboxes):
    code = "import os; os.mkdir('/mnt/data'); open('/mnt/data/a.csv', 'x')"
    for _ in range(2):
        job = run(sandboxes, code)
        assert (job["status"], job["denials"], job["files"]) == ("succeeded", [], [])


def test_only_a_session_writes_at_the_top_of_its_root(sandboxes, session):
    code = "echo kept > /report.md && mkdir -p /output/a && mv /output /results && cat /report.md"
    job = session.bash(code)
    assert (job["stdout"], job["denials"]) == ("kept\n", [])
    assert denials_of(session.bash("echo > /absent/a; echo > /usr/absent/a")) == [
        ("filesystem", "/usr/absent/a")
    ]
    with Session(sandboxes) as other:
        assert other.bash("ls /report.md /results")["stdout"] == ""
    job = run(sandboxes, code, language="bash")
    assert (job["status"], denials_of(job)) == ("failed", [("filesystem", "/report.md")])


def test_landlock_guards_the_top_of_a_one_shot_root_whatever_its_mode(sandboxes):
    if not sandboxes.get("/health").json["isolation"]["landlock"]:
        pytest.skip("the kernel has no Landlock")
    code = "chmod 777 / /home; exec 2>&-; touch /a || touch /home/a || rm /lib || mv /tmp /a"
    assert run(sandboxes, code, language="bash")["status"] == "failed"


def test_the_whole_root_shares_disk_mb(sandboxes):
    with Session(sandboxes, limits={"disk_mb": 4}) as session:
        fill = "for place in '' /mnt /dev/shm; do head -c 1M /dev/zero > $place/a || exit; done"
        assert session.bash(fill)["status"] == "succeeded"
        job = session.bash("head -c 2M /dev/zero > /b")
        assert "No space left" in job["stderr"] and warnings_of(job) == ["disk_full"]


ATTEMPTS = """
import ctypes, errno, json, os

libc = ctypes.CDLL(None, use_errno=True)

def outcome(function, *arguments):
    try:
        failed = function(*arguments) == -1
    except OSError as error:
        return errno.errorcode[error.errno]
    return errno.errorcode[ctypes.get_errno()] if failed else "done"

REMOUNT_BIND, MOVE, DETACH = 32 | 4096, 8192, 2
os.mkdir("/spare")
found = {}
for path in {line.split()[4] for line in open("/proc/self/mountinfo")}:
    name = path.encode()
    found[path] = {
        "read-only": bool(os.statvfs(path).f_flag & os.ST_RDONLY),
        "mounts": [
            outcome(libc.mount, None, name, None, REMOUNT_BIND, None),
            outcome(libc.mount, name, b"/spare", None, MOVE, None),
            outcome(libc.mount, b"none", name, b"tmpfs", 0, None),
            outcome(libc.umount2, name, DETACH),
        ],
        "entry": [
            outcome(os.rename, path, "/moved"),
            outcome(os.rename, "/spare", path),
            outcome(os.rmdir if os.path.isdir(path) else os.unlink, path),
        ],
        "create": outcome(os.mkdir, path + "/decoy"),
    }
print(json.dumps(found))
"""


def test_a_sessions_read_only_mounts_hold_without_landlock(sandboxes, session):
    mounts = json.loads(session.output(ATTEMPTS))
    writable = {"/", "/dev/shm", "/dev/pts"}
    if host.cgroup_version(sandboxes) == "none":
        writable.add("/run/shared-mappings")
    assert {path for path, mount in mounts.items() if not mount["read-only"]} == writable
    assert {"/usr", "/etc", "/dev", "/proc", "/sys", "/run"} < set(mounts)
    for path, mount in mounts.items():
        assert mount["mounts"] == ["EPERM"] * 4, path
        assert set(mount["entry"]) <= {"EBUSY", "EROFS", "EXDEV"}, path
        assert path in writable or mount["create"] in ("EROFS", "ENOTDIR", "ENOENT"), path


def test_a_session_keeps_the_links_and_directories_that_it_needs(session):
    code = """
        for path in /workspace /tmp /home/user /home $(find / -maxdepth 1 -type l); do
            mv -T "$path" /moved || rm -d "$path" || ln -sfT /app "$path" || continue
            echo "lost $path"
        done
        rmdir /app && mkdir /app && echo done
    """
    assert session.bash(code)["stdout"] == "done\n"
    assert session.output("import os; print(os.getcwd())") == "/workspace\n"


def test_no_path_leads_to_the_outer_root(session):
    code = """
        import os
        ways = ["/..", "/usr/../..", "/dev/shm/../../..", "/proc/self/root/..", "/proc/../.."]
        print({os.path.samefile(way, "/") for way in ways})
    """
    assert session.output(textwrap.dedent(code)) == "{True}\n"


def test_a_program_that_locks_its_root_is_still_measured(sandboxes):
    code = """
        import os, time
        open("kept", "w").close()
        os.chmod("/", 0)
        held = [b"x" * (1 << 20) for _ in range(96)]
        time.sleep(20)
    """
    job = run(sandboxes, code, {"memory_mb": 32})
    assert (job["status"], [file["path"] for file in job["files"]]) == ("memory_limit", ["kept"])


def test_a_toolchain_in_a_writable_place_keeps_its_path_and_stays_read_only(start_service):
    if not os.access("/mnt", os.W_OK):
        pytest.skip("needs to write in /mnt")
    with contextlib.ExitStack() as stack:
        tree = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/mnt")))
        tree.chmod(0o777)
        (tree / "bin").mkdir()
        for name, text in {
            "inner": "#!/bin/sh\necho ran\n",
            "tool": f"#!{tree}/bin/inner\n",
        }.items():
            (tree / "bin" / name).write_text(text)
            (tree / "bin" / name).chmod(0o755)
        client = start_service(*UNJUDGED, "--start", "cold", "--toolchain", tree).client
        job = run(client, f"tool; mkdir /mnt/data && touch {tree}/decoy", language="bash")
        assert job["stdout"] == "ran\n" and "Read-only file system" in job["stderr"]


@pytest.mark.parametrize(
    ("path", "one_shot", "in_session"),
    [
        ("/mnt/data/a.csv", [], []),
        ("/app/a.py", [], []),
        ("/data/a.csv", [], []),
        ("/report.md", ["write-outside"], []),
        ("/output/a.png", ["write-outside"], []),
        ("/usr/a", ["write-outside"], ["write-outside"]),
    ],
)
def test_the_rules_agree_with_the_sandbox(client, path, one_shot, in_session):
    code = f"mkdir -p {os.path.dirname(path)}/.; echo text > {path}"
    with Session(client) as session:
        jobs = [run(client, code, language="bash"), session.bash(code)]
    for job, expected in zip(jobs, (one_shot, in_session), strict=True):
        rules = {finding["rule"] for finding in job["analysis"]["findings"]}
        assert sorted(rules) == expected
        assert job["status"] == ("failed" if expected else "succeeded")
        assert bool(job["denials"]) == bool(expected)

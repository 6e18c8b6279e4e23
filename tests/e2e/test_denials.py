"""Refusals explain themselves, in every language. Names end in .invalid, and an address (of the
range for documentation) is tried only by a program that has seen that it has no route at all."""

import pytest
from support import host
from support.running import LIGHT, denials_of, run, started
from support.service import Service

NAME, ADDRESS, PATH = "data.example.invalid", "203.0.113.7", "/usr/cordon-decoy"
FEW = 4
DENIALS = {
    "name": ("network", NAME),
    "address": ("network", f"{ADDRESS}:8080"),
    "path": ("filesystem", PATH),
    "syscall": ("syscall", "unshare"),
    "processes": ("processes", f"limits.processes={FEW}"),
}

# Each makes the attempt that its first argument names, and swallows the error if it has a second.
PYTHON = f"""
    import ctypes, socket, subprocess, sys
    assert len(open("/proc/net/route").readlines()) <= 1
    def unshare():
        if ctypes.CDLL(None).unshare(0): raise OSError
    attempts = dict(
        name=lambda: socket.getaddrinfo("{NAME}", 80),
        address=lambda: socket.create_connection(("{ADDRESS}", 8080)),
        path=lambda: open("{PATH}", "w"),
        syscall=unshare,
        processes=lambda: [subprocess.Popen(["sleep", "30"]) for _ in range({FEW})],
    )
    try: attempts[sys.argv[1]]()
    except OSError: sys.exit(not sys.argv[2:])
"""
JAVASCRIPT = f"""
    const fs = require("fs"), child = require("child_process"), {{ once }} = require("events");
    if (fs.readFileSync("/proc/net/route", "utf8").trim().includes("\\n")) process.exit(9);
    const attempts = {{
      name: () => require("dns").promises.lookup("{NAME}"),
      address: () => once(require("net").connect(8080, "{ADDRESS}"), "connect"),
      path: () => fs.promises.writeFile("{PATH}", ""),
      syscall: async () => child.execFileSync("unshare", ["true"]),
      async processes() {{
        for (let n = 0; n < {FEW}; n++) await once(child.spawn("sleep", ["30"]), "spawn");
      }},
    }};
    attempts[process.argv[2]]().catch(() => process.exit(process.argv[3] ? 0 : 1));
"""
BASH = f"""
    mapfile routes < /proc/net/route; (( ${{#routes[@]}} <= 1 )) || exit 9
    case $1 in
    name) getent ahosts {NAME} ;;
    address) (: <> /dev/tcp/{ADDRESS}/8080) ;;
    path) echo > {PATH} ;;
    syscall) unshare true ;;
    processes) timeout 9 timeout 9 timeout 9 timeout 9 true ;;
    esac || [[ $2 ]]
"""
C = f"""
    #define _GNU_SOURCE
    #include <arpa/inet.h>
    #include <netdb.h>
    #include <sched.h>
    #include <spawn.h>
    #include <stdio.h>
    #include <unistd.h>
    static int fails(const char *kind) {{
        struct addrinfo *found;
        struct sockaddr_in to = {{AF_INET, htons(8080), {{inet_addr("{ADDRESS}")}}}};
        char *sleeper[] = {{"sleep", "30", NULL}};
        if (*kind == 'n') return getaddrinfo("{NAME}", NULL, NULL, &found);
        if (*kind == 'a') return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to);
        if (*kind == 's') return unshare(0);
        if (kind[1] == 'a') return !fopen("{PATH}", "w");
        for (int n = 0; n < {FEW}; n++)
            if (posix_spawnp(NULL, "sleep", NULL, NULL, sleeper, environ)) return 1;
        return 0;
    }}
    int main(int argc, char **argv) {{
        char line[512];
        FILE *routes = fopen("/proc/net/route", "r");
        if (fgets(line, sizeof line, routes) && fgets(line, sizeof line, routes)) return 9;
        return fails(argv[1]) && argc == 2;
    }}
"""
PROGRAMS = {"python": PYTHON, "javascript": JAVASCRIPT, "bash": BASH, "c": C}


@pytest.fixture(scope="module", params=host.IDENTITIES[:2])
def client(request):
    with host.running_as(request.param) as identity:
        service = Service(*LIGHT, "--analysis", "advise", **identity)
        with started(service):
            yield service.client


def shell(client, script):
    return run(client, script, language="bash")


@pytest.mark.parametrize("language", PROGRAMS)
@pytest.mark.parametrize("kind", DENIALS)
def test_a_refusal_is_reported_swallowed_or_not(client, language, kind):
    for args, exit_code in (([kind], 1), ([kind, "swallow"], 0)):
        job = run(client, PROGRAMS[language], {"processes": FEW}, language=language, args=args)
        assert (job["exit_code"], denials_of(job)) == (exit_code, [DENIALS[kind]]), job["stderr"]


@pytest.mark.parametrize(
    ("kind", "advice"),
    [
        ("name", "`files`"),
        ("path", "/workspace"),
        ("syscall", "already in a sandbox"),
        ("processes", "limits.processes"),
    ],
)
def test_a_hint_says_what_would_work(client, kind, advice):
    job = run(client, PYTHON, {"processes": FEW}, args=[kind])
    assert advice in job["denials"][0]["hint"]


@pytest.mark.parametrize(
    ("script", "target"),
    [
        (f"touch {PATH}", PATH),
        (f"mkdir {PATH}", PATH),
        (f"cp main.sh {PATH}", PATH),
        (f"mv main.sh {PATH}", PATH),
        (f"ln -s main.sh {PATH}", PATH),
        (f"mkfifo {PATH}", PATH),
        (f"tar cf {PATH} main.sh", PATH),
        ("cd /usr; echo > cordon-decoy", PATH),
        ("rm -f /etc/hostname", "/etc/hostname"),
        ("sed -i s/a/b/ /etc/hostname", "/etc/sed"),
        ("echo > /report.md", "/report.md"),
        ("echo > ../output/out.csv", "/output/out.csv"),
        ("python3 -c \"import os; os.rename('/etc/hostname', '/etc/other')\"", "/etc/"),
    ],
)
def test_the_usual_tools_are_heard(client, script, target):
    denials = denials_of(shell(client, script))
    assert any(kind == "filesystem" and target in path for kind, path in denials), denials


ORDINARY = {
    "python": """
        import concurrent.futures, getpass, multiprocessing, os, platform, shutil, socket, sqlite3
        import contextlib, ctypes.util, subprocess, tempfile, uuid
        socket.getfqdn(), socket.gethostbyname(socket.gethostname()), platform.platform()
        uuid.uuid1(), os.cpu_count(), os.nice(1), os.sync(), ctypes.util.find_library("m")
        os.makedirs("/home/user/.cache/a"), os.makedirs("/tmp", exist_ok=True)
        sqlite3.connect("a.db").execute("create table t(a)"), shutil.copy2("a.db", "/tmp")
        with multiprocessing.Pool(2) as pool: pool.map(abs, [1])
        for fails in ("missing/file", "/tmp/missing/file", "/var/tmp/missing/file", "."):
            with contextlib.suppress(OSError): open(fails, "w")
        for own in ("localhost", "127.0.0.1", "::1", "app.localhost"):
            with contextlib.suppress(OSError): socket.create_connection((own, 9))
        with contextlib.suppress(OSError): open("/etc/missing")
    """,
    "javascript": """
        const fs = require("fs"), os = require("os");
        os.networkInterfaces(), os.cpus(), os.userInfo(), require("crypto").randomUUID();
        require("child_process").execSync("true");
        fs.promises.writeFile("a", "b").then(() => fs.promises.cp("a", "/tmp/c/d"));
        new (require("worker_threads").Worker)("1", { eval: true });
        require("net").connect(9, "localhost").on("error", () => {});
    """,
    "bash": """
        set -e; mkdir -p /tmp/a/b ~/c; seq 9 | sort -r | tee /dev/stderr > /tmp/a/f; cp -a /tmp/a .
        tar czf a.tgz a; tar xzf a.tgz -C ~/c; sed -i s/1/2/ a/f; diff <(id) <(id); mktemp; date
        nice timeout 9 ps aux; df .; ulimit -s 4096; cat <<< here; echo 'int main(){}' | gcc -xc -
    """,
}


@pytest.mark.parametrize("language", ORDINARY)
def test_ordinary_programs_get_none(client, language):
    job = run(client, ORDINARY[language], {"memory_mb": 200}, language=language)
    assert (job["status"], job["denials"]) == ("succeeded", []), job["stderr"]


def test_repeats_are_counted(client):
    job = shell(client, f"for n in 1 2 3; do echo > {PATH}; getent ahosts {NAME}; done")
    assert {denial["target"]: denial["count"] for denial in job["denials"]} == {PATH: 3, NAME: 3}


def test_a_flood_is_bounded_and_hides_no_other_kind(client):
    code = f"""
        import contextlib, ctypes
        for n in range(3000):
            with contextlib.suppress(OSError): open(f"{PATH}{{n}}", "w")
        __import__("time").sleep(0.3)
        for n in range(3000):
            ctypes.CDLL(None).unshare(0)
    """
    job = run(client, code)
    assert job["status"] == "succeeded"
    assert 10 < len(job["denials"]) <= 64
    assert DENIALS["syscall"] in denials_of(job)


def test_forged_denials_are_only_text(client):
    code = r"""
        import socket, struct
        line = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        for kind, number in ((-1, 0), (99, 0), (2, -5), (2, 1 << 30), (1, 0)):
            line.sendto(struct.pack("ii", kind, number) + b"\xff" * 256, "\0cordon-denials")
        line.sendto(b"short", "\0cordon-denials")
    """
    job = run(client, code)
    assert (job["status"], denials_of(job)) == ("succeeded", [("filesystem", "\ufffd" * 255)])


def test_denials_join_the_history_and_change_no_verdict(client):
    code = f"echo > {PATH}; getent ahosts {NAME}; unshare true # history"
    job = shell(client, code)
    (entry,) = client.items(f"/analyses/{job['sha256']}")
    seen = [finding for finding in entry["findings"] if finding["source"] == "runtime"]
    assert len(seen) == 3
    for target in (PATH, NAME, "unshare"):
        assert any(target in finding["message"] for finding in seen)
    for verdict in (entry, client.analyze(code, language="bash")):
        assert all(verdict[field] == job["analysis"][field] for field in ("level", "action"))

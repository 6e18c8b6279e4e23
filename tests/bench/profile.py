"""Where the host's CPU time goes under sustained load. It needs perf, and the right to use it."""

import re
import shutil
import subprocess
import tempfile
from collections import Counter

RECORD = ["perf", "record", "--quiet", "--all-cpus", "-g", "--event", "cpu-clock", "--freq", "1500"]
SERVICE_THREADS = r"^(MHD-\w+|jobs|pool|store|parsers|cordon|http-watchdog)$"
CLIENT = "The benchmark's client, and all else"

# A sample goes to the first part that matches its thread's name or a function on its stack.
PARTS = {
    "The kernel's deferred clean-up": r"^(kworker|rcu_|ksoftirqd)",
    "Cgroups": r"^(cgroup_(mkdir|rmdir|file_write|seqfile_show)|__cgroup1?_procs_write)$",
    "The service: HTTP, SQLite, files and messages": SERVICE_THREADS,
    "`exec` and the dynamic loader": r"^(do_execveat_common|vm_mmap_pgoff)|^\(.*/ld-linux",
    "Copying and freeing the address space": r"^(copy_mm|exit_mm)$",
    "Page faults": r"exc_page_fault$|^do_page_fault$",
    "Namespaces, mounts and the root's folders": (
        r"^(copy_namespaces|nsproxy_free|free_nsproxy|cleanup_mnt)$"
        r"|_sys_(mount|fs(open|config|mount)|move_mount|mkdir(at)?|symlink(at)?)$"
    ),
    "seccomp and Landlock": r"seccomp|_sys_landlock",
    "The interpreter or the program, and the rules' parser": r"^IN_SANDBOX_IN_USER_MODE$",
    "Other system calls in the sandbox": r"^IN_SANDBOX$",
}


def part_of(sample):
    """Returns None for an idle core."""
    thread, *frames = (line.split() for line in sample.strip("\n").split("\n"))
    if thread[0] == "swapper" and not any("softirq" in frame[1] for frame in frames):
        return None
    words = {thread[0], *(frame[1] for frame in frames), *(frame[-1] for frame in frames[:1])}
    if thread[0] in ("python3", "cordon-template", "memfd:main", "main"):
        words.add("IN_SANDBOX")
        if frames and "kernel" not in frames[0][-1]:
            words.add("IN_SANDBOX_IN_USER_MODE")
    matches = (part for part, sign in PARTS.items() if any(re.search(sign, w) for w in words))
    return next(matches, CLIENT)


def shares_during(work):
    """Returns each part's share of the CPU time that was used while `work` ran."""
    with tempfile.NamedTemporaryFile() as data:
        command = [*RECORD, "--output", data.name, "--", "sh", "-c", "echo; read _"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as perf:
            if not perf.stdout.readline():
                return {}
            work()
        script = ["perf", "script", "--input", data.name, "--fields", "comm,ip,sym,dso"]
        text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    counts = Counter(part_of(sample) for sample in text.split("\n\n") if sample.strip())
    del counts[None]
    return {part: count / counts.total() for part, count in counts.items()}


def print_profile(works):
    shares = [shares_during(work) for work in works.values()] if shutil.which("perf") else [{}]
    if not all(shares):
        print("\nThere is no profile, because perf is missing or may not record this host.")
        return
    print(f"\n| Part | {' | '.join(works)} |\n|---|{'--:|' * len(works)}")
    for part in sorted([*PARTS, CLIENT], key=lambda part: -shares[0].get(part, 0)):
        print(f"| {part} | {' | '.join(f'{each.get(part, 0):.0%}' for each in shares)} |")

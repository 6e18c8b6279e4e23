"""Each measure yields Rows. Contenders take turns, so that a change in the machine hits all."""

import gzip
import itertools
import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bench.contenders import Bubblewrap, Cordon, Fork, Plain
from support import host
from support.hosts import NO_PROXY, WebHost, flags_for
from support.kernel import Kernel
from support.service import Service
from support.sessions import Session
from support.shared import SHARED

CORES = len(os.sched_getaffinity(0))
PAUSE_SECONDS = 0.02
ROOM_FOR_SNAPSHOTS = ("--max-limit", "disk_mb=4096", "--max-snapshots-mb", "8192")

numbers = itertools.count(time.time_ns() // 1000)


@dataclass
class Row:
    work: str
    unit: str
    figures: dict = field(default_factory=dict)  # by contender
    result: str = ""
    target: str = ""
    is_met: bool = True


# name: language, code that prints N, rounds, how many times faster than bubblewrap it is to be
WORKS = {
    "`print(n)`": ("python", "print(N)", 1000, 12),
    "Import numpy and sum": (
        "python",
        "import numpy as np\nprint(int(np.array([N, 1, -1]).sum()))",
        60,
        25,
    ),
    "Import pandas and group": (
        "python",
        "import pandas as pd\nframe = pd.DataFrame({'key': ['a', 'b', 'a'], 'value': [N, 5, 0]})\n"
        "print(frame.groupby('key')['value'].sum()['a'])",
        20,
        20,
    ),
    "matplotlib plot to PNG": (
        "python",
        "import matplotlib.pyplot as plt\nplt.plot([1, N % 7, 3])\n"
        "plt.savefig('plot.png')\nprint(N)",
        15,
        4,
    ),
    "JavaScript": ("javascript", "console.log(N);", 60, 1),
    "Bash": ("bash", "echo N", 60, 1),
    "C, compiled each time": (
        "c",
        '#include <stdio.h>\nint main(void) { printf("%ld\\n", N); }',
        60,
        1,
    ),
}


def run_checked(contender, language, template):
    number = next(numbers)
    printed = contender.run(language, template.replace("N", str(number)))
    assert printed == f"{number}\n", printed


def milliseconds(action, *args):
    start = time.perf_counter()
    action(*args)
    return (time.perf_counter() - start) * 1000


def sample(contenders, language, template, rounds):
    """{name: latencies}. A turn is one call to warm up, then ten, each after a pause."""
    latencies = {name: [] for name in contenders}
    turn = min(10, max(1, rounds // 5))
    for _ in range(max(1, rounds // turn)):
        for name, contender in contenders.items():
            run_checked(contender, language, template)
            for _ in range(turn):
                time.sleep(PAUSE_SECONDS)
                latencies[name].append(milliseconds(run_checked, contender, language, template))
    return latencies


def compared(work, unit, figures, times, least):
    target = "no slower" if least == 1 else f"{least}×"
    return Row(work, unit, figures, f"{times:.1f}×", target, times >= least)


def median_row(work, latencies, least, baseline="bubblewrap"):
    medians = {name: statistics.median(values) for name, values in latencies.items()}
    return compared(work, "ms", medians, medians[baseline] / medians["cordon"], least)


def latency(service, scale):
    for work, (language, template, rounds, least) in WORKS.items():
        contenders = {"cordon": Cordon(service), "bubblewrap": Bubblewrap(), "plain": Plain()}
        if language == "python":
            contenders["fork"] = Fork(template.replace("N", "1"))
        latencies = sample(contenders, language, template, int(rounds * scale))
        if "fork" in contenders:
            contenders["fork"].close()
        yield median_row(work, latencies, least)
        if work == "`print(n)`":
            p99 = {name: statistics.quantiles(seen, n=100)[98] for name, seen in latencies.items()}
            times = statistics.median(latencies["bubblewrap"]) / p99["cordon"]
            yield compared(f"{work}, p99 against bubblewrap's median", "ms", p99, times, 4)


def session(service, scale):
    """Starts are timed to the answer of a first call. The kernel is timed by its own client."""
    calls, starts = {"cordon": [], "ipykernel": []}, {"cordon": [], "ipykernel": []}

    def start_session():
        path = f"/sessions/{service.client.post('/sessions', {}).expect(201)['id']}"
        cordon = Cordon(service, f"{path}/execute")
        run_checked(cordon, "python", "print(N)")
        return path, cordon

    def kernel_ms(kernel):
        number = next(numbers)
        answer = kernel.run(f"print({number})")
        assert answer["stdout"] == f"{number}\n", answer
        return answer["ms"]

    for _ in range(max(2, int(10 * scale))):
        with Kernel() as kernel:
            starts["ipykernel"].append(kernel.start_ms + kernel_ms(kernel))
            start = time.perf_counter()
            path, cordon = start_session()
            starts["cordon"].append((time.perf_counter() - start) * 1000)
            for _ in range(20):
                time.sleep(PAUSE_SECONDS)
                calls["cordon"].append(milliseconds(run_checked, cordon, "python", "print(N)"))
                time.sleep(PAUSE_SECONDS)
                calls["ipykernel"].append(kernel_ms(kernel))
        service.client.delete(path).expect(200)
    yield median_row("`print(n)` in a session", calls, 2, "ipykernel")
    yield median_row("A session's start and first call", starts, 20, "ipykernel")

    time.sleep(1)
    before = proportional_mb_of(service)
    paths = [start_session()[0] for _ in range(20)]
    time.sleep(1)
    each = (proportional_mb_of(service) - before) / len(paths)
    for path in paths:
        service.client.delete(path).expect(200)
    yield at_most("Memory of an idle session (PSS)", "MB", each, 15)


def sustained(make_contender, seconds):
    """Runs a second, with two clients for each core."""

    def client(_):
        contender, runs = make_contender(), 0
        while time.monotonic() < start + seconds:
            run_checked(contender, "python", "print(N)")
            runs += 1
        getattr(contender, "close", lambda: None)()
        return runs

    start = time.monotonic()
    with ThreadPoolExecutor(2 * CORES) as clients:
        return sum(clients.map(client, range(2 * CORES))) / (time.monotonic() - start)


def sustained_by_cordon(service, seconds, cores=CORES):
    flags = ("--url", service.url, "--clients", 2 * cores, "--seconds", seconds, "--json")
    return json.loads(service.command("bench", *flags).stdout)["runs_per_second"]


def throughput(service, scale):
    seconds = max(1, int(10 * scale))
    turns = [
        {
            "bubblewrap": sustained(Bubblewrap, seconds),
            "cordon": sustained_by_cordon(service, seconds),
            "plain": sustained(Plain, seconds / 3),
            "fork": sustained(lambda: Fork("1"), seconds / 3),
        }
        for _ in range(3)
    ]
    rates = {name: statistics.mean(turn[name] for turn in turns) for name in turns[0]}
    times = rates["cordon"] / rates["bubblewrap"]
    yield compared(f"`print(n)`, sustained for 3 × {seconds} s", "runs/s", rates, times, 6)


def by_cores(_service, scale):
    """The service, its sandboxes and the client are kept to 1, 2, 4 and so on up to all cores."""
    allowed, on_one = sorted(os.sched_getaffinity(0)), None
    for cores in sorted({min(2**power, CORES) for power in range(CORES.bit_length() + 1)}):
        with Service(prefix=("taskset", "-c", ",".join(map(str, allowed[:cores])))) as confined:
            confined.wait_until_warm()
            rate = sustained_by_cordon(confined, max(1, int(15 * scale)), cores)
        on_one = on_one or rate
        work = f"`print(n)`, sustained on {cores} of {CORES} cores"
        yield Row(work, "runs/s", {"cordon": rate}, f"{rate / on_one:.2f} × one core")


def run_batch(cordon, programs):
    jobs = cordon.post("/batch", {"jobs": [{"code": code} for code in programs]})["items"]
    assert [job["status"] for job in jobs] == ["succeeded"] * len(programs)
    return jobs


def by_turns(turns, rounds=5):
    """{name: milliseconds of each round}"""
    timed = [{name: milliseconds(turn) for name, turn in turns.items()} for _ in range(rounds)]
    return {name: [each[name] for each in timed] for name in turns}


def human_eval_programs():
    """No two calls give the same source. It is empty without the data set."""
    source = SHARED / "data/HumanEval.jsonl.gz"
    lines = gzip.decompress(source.read_bytes()).splitlines() if source.exists() else []
    template = "{prompt}{canonical_solution}\n{test}\ncheck({entry_point})\n"
    return [f"{template.format(**json.loads(line))}# {next(numbers)}\n" for line in lines]


def human_eval(service, _scale):
    programs = human_eval_programs()
    if not programs:
        return

    def afresh():
        return [f"{code}# {next(numbers)}\n" for code in programs]

    def on_every_core(contender):
        with ThreadPoolExecutor(CORES) as clients:
            list(clients.map(lambda code: contender.run("python", code), afresh()))

    turns = {
        "cordon": lambda: run_batch(Cordon(service), afresh()),
        "bubblewrap": lambda: on_every_core(Bubblewrap()),
        "plain": lambda: on_every_core(Plain()),
    }
    yield median_row("HumanEval's 164 as one batch", by_turns(turns), 4.5)


ADDER = """#include <stdio.h>
int main(void) { long a, b; return scanf("%ld %ld", &a, &b) != 2 || printf("%ld\\n", a + b) < 0; }
"""
CASES = [(f"{n} {n * n}\n", f"{n + n * n}\n") for n in range(500)]


def run_cases(cordon):
    cases = [{"stdin": given} for given, _ in CASES]
    jobs = cordon.post("/batch", {"defaults": {"language": "c", "code": ADDER}, "jobs": cases})
    assert [job["stdout"] for job in jobs["items"]] == [wanted for _, wanted in CASES]


def compiled_cases(service, _scale):
    """Each contender has built the program before it is timed."""

    def two_to_a_core(contender):
        binary = contender.build(ADDER)

        def turn():
            with ThreadPoolExecutor(2 * CORES) as clients:
                printed = list(
                    clients.map(lambda case: contender.execute([binary], case[0]), CASES)
                )
            assert printed == [wanted for _, wanted in CASES]

        return turn

    run_cases(Cordon(service))
    turns = {
        "cordon": lambda: run_cases(Cordon(service)),
        "bubblewrap": two_to_a_core(Bubblewrap()),
        "plain": two_to_a_core(Plain()),
    }
    yield median_row(f"A C program's {len(CASES)} test cases as one batch", by_turns(turns), 2.5)


def profiled_works(service):
    """What bench/profile.py divides into parts."""
    works = {"`print(n)`": lambda: sustained_by_cordon(service, 4)}
    if rounds := [programs for _ in range(5) if (programs := human_eval_programs())]:
        works["HumanEval"] = lambda: [run_batch(Cordon(service), each) for each in rounds]
    run_cases(Cordon(service))
    return works | {"C test cases": lambda: [run_cases(Cordon(service)) for _ in range(4)]}


def cpu_bound(service, scale):
    template = "def work():\n    for i in range(10_000_000):\n        i * i % 7\nwork()\nprint(N)"
    contenders = {"cordon": Cordon(service), "plain": Plain()}
    # Pair by pair: a shared machine's speed drifts by more than the margin, within seconds.
    pairs = [
        {
            name: milliseconds(run_checked, one, "python", template)
            for name, one in contenders.items()
        }
        for _ in range(max(2, int(40 * scale)))
    ]
    medians = {name: statistics.median(pair[name] for pair in pairs) for name in contenders}
    excess = statistics.median(pair["cordon"] / pair["plain"] for pair in pairs) - 1
    yield Row("A CPU-bound program", "ms", medians, f"{excess:+.1%}", "within 3%", excess <= 0.03)


STARTING_COMMANDS = {
    "Bash": ("bash", "for i in {1..1000}; do /bin/true $i; done; echo N"),
    "Bash, with each one judged,": ("bash", ": >a; for i in {1..1000}; do cat a; done; echo N"),
    "Python": (
        "python",
        "import subprocess\nfor i in range(1000):\n    subprocess.run(['true', str(i)])\nprint(N)",
    ),
}


def commands(_service, scale):
    """What judgement at run time adds, against the same service with the analysis off."""
    with Service("--analysis", "off", "--start", "cold") as service:

        def wall_ms(language, template, analysis):
            number = next(numbers)
            code = template.replace("N", str(number))
            job = service.client.execute(code, language=language, analysis=analysis)
            assert job["stdout"] == f"{number}\n", job
            return job["usage"]["wall_ms"]

        for name, program in STARTING_COMMANDS.items():
            pairs = [
                (wall_ms(*program, "rules"), wall_ms(*program, "off"))
                for _ in range(max(2, int(15 * scale)))
            ]
            excess = statistics.median(judged / free for judged, free in pairs) - 1
            figures = {"cordon": statistics.median(judged for judged, _ in pairs)}
            work = f"{name} starts 1,000 commands, against `analysis` `off`"
            yield Row(work, "ms", figures, f"{excess:+.1%}", "within 10%", excess <= 0.1)


def at_most(work, unit, figure, most):
    return Row(work, unit, {"cordon": figure}, "", f"at most {most:g}", figure <= most)


def median_of(count, action):
    return statistics.median(milliseconds(action) for _ in range(count))


FRAME = """import numpy as np, pandas as pd
rng = np.random.default_rng(0)
frame = pd.DataFrame({"id": np.arange(ROWS), "value": rng.random(ROWS)})
frame["region"] = rng.choice(np.array(["north", "south", "east", "west"], object), ROWS)
frame["name"] = "item " + frame["id"].astype(str)"""


def fork_costs(client, rows, rounds):
    """The latencies of a fork with its first call and of a cold import, and the fork's memory."""
    with Session(client) as parent:
        parent.output(FRAME.replace("ROWS", str(rows)))
        latencies, cold = {"cordon": [], "bubblewrap": []}, Bubblewrap()
        for _ in range(rounds):
            time.sleep(5 * PAUSE_SECONDS)  # The pool refills.
            latencies["bubblewrap"].append(milliseconds(cold.run, "python", "import pandas"))
            start = time.perf_counter()
            fork = parent.fork()[0]
            job = fork.run(f"print(len(frame))  # {next(numbers)}")
            latencies["cordon"].append((time.perf_counter() - start) * 1000)
            assert job["stdout"] == f"{rows}\n", job
            fork.delete()
    return latencies, job["usage"]["peak_memory_bytes"]


def snapshot_costs(service, megabytes):
    """The times of a first and a second snapshot, and the rise in the service's peak memory."""
    with Session(service.client, limits={"disk_mb": 4096, "memory_mb": 4096}) as session:
        fill = f"for i in $(seq {megabytes // 2}); do head -c 2000000 /dev/urandom >/tmp/$i; done"
        session.output(fill, language="bash", limits={"timeout_ms": 600000})
        time.sleep(1)
        Path(f"/proc/{service.pid}/clear_refs").write_text("5")  # This resets the peak.
        before = peak_mb_of(service.pid)
        first, second = (milliseconds(session.snapshot) for _ in range(2))
        return first, second, peak_mb_of(service.pid) - before


def peak_mb_of(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def snapshots(service, scale):
    small, small_bytes = fork_costs(service.client, 100_000, max(3, int(20 * scale)))
    work = "A fork with 100,000 rows and its first call, against a cold `import pandas`"
    yield median_row(work, small, 5)
    large, large_bytes = fork_costs(service.client, 1_000_000, 3)
    growth = statistics.median(large["cordon"]) / statistics.median(small["cordon"])
    yield at_most("The same with ten times the rows", "times as long", growth, 12)
    yield at_most("That fork's memory", "times as much", large_bytes / small_bytes, 12)

    megabytes = max(2, int(200 * scale))
    with Service("--start", "cold", *ROOM_FOR_SNAPSHOTS) as roomy:
        first, second, _ = snapshot_costs(roomy, megabytes)
        yield Row(f"A first snapshot with {megabytes} MB of files", "ms", {"cordon": first})
        yield at_most(
            "A second one, with no file changed", "% of the first", 100 * second / first, 10
        )
        larger, _, memory = snapshot_costs(roomy, 10 * megabytes)
        yield at_most("A first one with ten times the files", "times as long", larger / first, 12)
        yield at_most("The service's memory for that", "MB", memory, 64)


def pauses(_service, scale):
    def pause_more(count):
        sessions = []
        for _ in range(count):
            sessions.append(Session(service.client))
            sessions[-1].upload("f", str(next(numbers)).encode()).expect(200)
            sessions[-1].pause()
        return sessions

    def resuming(session):
        elapsed = milliseconds(lambda: session.download("f").expect(200))
        session.pause()
        return elapsed

    count, sample_size = max(20, int(10_000 * scale)), 20
    with Service() as service:
        paused = pause_more(sample_size)
        among_few = statistics.median(map(resuming, paused))
        before = peak_mb_of(service.pid)
        paused += pause_more(count - sample_size)
        memory = peak_mb_of(service.pid) - before
        among_many = statistics.median(map(resuming, paused[:: count // sample_size]))
    yield at_most(f"The service's memory for {count:,} paused sessions", "MB", memory, 32)
    yield at_most(f"Resuming one of them ÷ one of {sample_size}", "×", among_many / among_few, 1.5)


def scaling(service, _scale):
    cordon = Cordon(service)

    def thousand_jobs_in_batches_of(size):
        for _ in range(1000 // size):
            run_batch(cordon, [f"print({next(numbers)})" for _ in range(size)])

    def large_over_small_batches():
        large, small = (milliseconds(thousand_jobs_in_batches_of, size) for size in (1000, 100))
        return large / small

    def moving(code, size, **fields):
        body = {"limits": {"output_bytes": 16 << 20}, **fields}

        def run():
            job = cordon.post("/execute", body | {"code": f"{code} # {next(numbers)}"})
            assert job["stdout"] in (f"{size}\n", "x" * size), job["error"]

        return median_of(7, run)

    def reading(size):
        return moving("import sys; print(len(sys.stdin.read()))", size, stdin="x" * size)

    def writing(size):
        return moving(f"print('x' * {size}, end='')", size)

    by_batch = statistics.median(large_over_small_batches() for _ in range(3))
    yield at_most("A job in a batch of 1,000 ÷ one in 100", "×", by_batch, 1.1)
    yield at_most("10 MB of input ÷ 1 MB", "×", reading(10**7) / reading(10**6), 12)
    yield at_most("10 MB of output ÷ 1 MB", "×", writing(10**7) / writing(10**6), 12)


def tool_calls(service, scale):
    """The time from one call's result to the next call, with the caller's own HTTP."""
    cordon, count = Cordon(service), max(10, int(2000 * scale))
    programs = {
        "python": f"import tools\nprint(sum(tools.echo(n=n) for n in range({count})))",
        "javascript": f"let sum = 0;\nfor (let n = 0; n < {count}; n++) "
        "sum += await tools.echo({n});\nconsole.log(sum);",
    }
    for (language, code), name in zip(programs.items(), ("Python", "JavaScript"), strict=True):
        job = cordon.post(
            "/execute", {"language": language, "code": code, "tools": [{"name": "echo"}]}
        )
        latencies = []
        while calls := job["tool_calls"]:
            results = [{"id": call["id"], "value": call["arguments"]["n"]} for call in calls]
            start = time.perf_counter()
            job = cordon.post(f"/jobs/{job['id']}/tool_results", {"results": results})
            latencies.append((time.perf_counter() - start) * 1000)
        assert job["stdout"] == f"{sum(range(count))}\n", job
        yield at_most(f"A tool call's round trip in {name}", "ms", statistics.median(latencies), 1)


def rules(service, _scale):
    cordon = Cordon(service)
    function = (
        "def step_{0}(rows, path):\n    total = sum(row['size'] * {0} for row in rows)\n"
        "    with open(os.path.join(path, f'{{total}}.json'), 'w') as out:\n"
        "        json.dump(sorted(rows, key=len), out)\n"
    )
    long_program = "import json, os\n" + "".join(map(function.format, range(50)))
    one_line = "import os; os.getcwd(); "  # without a watched word, its tree would not be walked
    for work, code, most in (("one line", one_line, 0.5), ("200 lines", long_program, 10)):
        verdicts = [
            cordon.post("/analyze", {"code": f"{code}print({next(numbers)})"}) for _ in range(200)
        ]
        median = statistics.median(verdict["latency_ms"] for verdict in verdicts)
        yield at_most(f"Rules on {work}", "ms", median, most)

    def time_for(language, line, count):
        code = "".join(map(line.format, range(count)))
        bodies = ({"code": f"{code}{next(numbers)}", "language": language} for _ in range(3))
        return min(cordon.post("/analyze", body)["latency_ms"] for body in bodies)

    # Linear time gives 8, and quadratic time 64.
    shapes = [
        ("bash", "v{0}=$w{0}\n", 8000),
        ("bash", "f{0}() {{ echo {0} >> out; }}; f{0}\n", 2000),
        ("javascript", "const v{0} = w{0};\n", 5000),
        ("c", "int f{0}(int a) {{ return g{0}(a); }}\n", 2000),
        ("python", "v{0} = os.listdir()\nif v{0} == 1: pass\n", 800),
    ]
    growth = max(time_for(*shape[:2], shape[2] * 8) / time_for(*shape) for shape in shapes)
    yield at_most("Rules on 8 times the names", "times", growth, 16)


def network(closed, scale):
    with (
        WebHost("bench.test") as web,
        Service(*flags_for(web), env=NO_PROXY) as service,
    ):
        service.wait_until_warm()
        asks = Cordon(service, network=True)
        contenders = {"closed": Cordon(closed), "silent": Cordon(service), "asks": asks}
        latencies = sample(contenders, "python", "print(N)", int(300 * scale))
        median = {name: statistics.median(values) for name, values in latencies.items()}
        for work, name, most in [
            ("`print(n)` that asks for a host: time added", "asks", 1),
            ("`print(n)` that could ask and does not: time added", "silent", 0.1),
        ]:
            yield at_most(work, "ms", median[name] - median["closed"], most)

        def timed_by_curl(contender, url, figure):
            """curl's own clock leaves out the start of the run."""
            code = f"curl -sSf -o /dev/null -w '%{{{figure}}}' {url} # {next(numbers)}"
            return float(contender.run("bash", code))

        def fetching(path, figure, unit, rounds):
            urls = {"cordon": web.url, "plain": f"http://{web.address}:{web.port}"}
            runners = {"cordon": asks, "plain": Plain()}
            turns = [
                {
                    name: timed_by_curl(runners[name], url + path, figure)
                    for name, url in urls.items()
                }
                for _ in range(max(2, int(rounds * scale)))
            ]
            return {name: statistics.median(turn[name] for turn in turns) * unit for name in urls}

        yield Row("A run's first HTTP request", "ms", fetching("/hello", "time_total", 1e3, 50))
        speeds = fetching("/mebibytes/200", "speed_download", 1e-6, 9)
        share = speeds["cordon"] / speeds["plain"]
        yield Row("A 200 MB download", "MB/s", speeds, f"{share:.0%}", "half", share >= 0.5)


def family_of(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return [pid, *(member for child in children for member in family_of(child))]


def cpu_ms_of(pids):
    threads = (task for pid in pids for task in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6


def proportional_mb_of(service):
    # The init of a keeper has no memory but the keeper's, which must not count twice.
    own_memory = {pid for template in host.templates(service) for pid in host.children(template)}
    pids = set(family_of(service.pid)) - (set(host.inits(service)) - own_memory)
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.split("\nPss:")[1].split()[0]) for text in texts) / 1024


def at_rest(_service, _scale):
    start = time.perf_counter()
    with Service() as fresh:
        run_checked(Cordon(fresh), "python", "print(N)")
        yield at_most(
            "From start to the first run's answer", "ms", (time.perf_counter() - start) * 1000, 1000
        )
        fresh.wait_until_warm()
        time.sleep(2)
        family = family_of(fresh.pid)
        before = cpu_ms_of(family)
        time.sleep(10)
        yield at_most("CPU time in 10 idle seconds", "ms", cpu_ms_of(family) - before, 1)
        yield at_most("Memory when idle, all processes (PSS)", "MB", proportional_mb_of(fresh), 250)


MEASURES = (
    latency,
    session,
    snapshots,
    pauses,
    throughput,
    by_cores,
    human_eval,
    compiled_cases,
    cpu_bound,
    commands,
    scaling,
    tool_calls,
    rules,
    network,
    at_rest,
)

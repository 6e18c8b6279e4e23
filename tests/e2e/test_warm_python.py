"""A warm run cannot be told from a cold one, nor either from `python3 main.py`."""

import os
import re
import subprocess
import textwrap

import pytest
from support.python_programs import PROGRAMS
from support.running import FORCE_COLD, PATIENT, counting, output_of, run
from support.service import PYTHON
from support.sessions import Session

STDIN = "a line\n"
# A mention of an import chooses a larger template, without changing what the program does.
TEMPLATES = {"its own template": "", "a larger one": "\n# import pandas"}
# From 3.13, only an interpreter that has found the script by itself gives this advice.
ADVICE = re.compile(r" \(consider renaming '.*|(?<=') \(/workspace/\w+\.py\)")


def without_advice(exit_code, *streams):
    return exit_code, *(ADVICE.sub("", text) for text in streams)


def plain_python(code, directory):
    (directory / "main.py").write_text(code)
    (directory / "stdin").write_text(STDIN)
    with (directory / "stdin").open() as stdin:
        result = subprocess.run(
            ["env", "--default-signal", PYTHON, "main.py"],
            cwd=directory,
            env={"LANG": "C.UTF-8", "PATH": "/usr/bin:/bin", "HOME": directory},
            stdin=stdin,
            capture_output=True,
            text=True,
            umask=0o22,
        )
    exit_code = result.returncode if result.returncode >= 0 else 128 - result.returncode
    streams = (
        text.replace(str(directory), "/workspace") for text in (result.stdout, result.stderr)
    )
    return without_advice(exit_code, *streams)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_behaves_as_under_plain_python(client, tmp_path, name):
    if name == "frozen" and b"free-threading" in subprocess.check_output([PYTHON, "-VV"]):
        pytest.skip("its last collection takes frozen objects too")
    code = textwrap.dedent(PROGRAMS[name]).lstrip("\n")
    expected = plain_python(code, tmp_path)

    def answer(suffix="", env=None):
        job = client.execute(code + suffix, stdin=STDIN, line_buffered=False, env=env)
        return without_advice(job["exit_code"], job["stdout"], job["stderr"])

    with counting(client, "cordon_starts_total") as starts:
        assert answer(env=FORCE_COLD) == expected, "cold"
        for template, suffix in TEMPLATES.items():
            assert answer(suffix) == expected, template
    assert starts == {"cold": 1, "warm": 2}


@pytest.mark.parametrize(
    "value",
    [
        "import random; print(random.random())",
        "import numpy; print(numpy.random.rand())",
        "import pandas; print(list(pandas.Series(range(99)).sample(20)))",
        "import tempfile, pandas; print(tempfile.mktemp())",
        "import uuid, json; print(uuid.uuid4())",
        "import ssl, pandas; print(ssl.RAND_bytes(16))",
    ],
)
def test_random_values_differ_between_runs(client, value):
    assert len({output_of(client, value) for _ in range(4)}) == 4


@pytest.mark.parametrize(
    ("path", "module"),
    [("random.py", "random"), ("numpy/__init__.py", "numpy"), ("lib/json.py", "json")],
)
def test_a_programs_file_shadows_a_preloaded_module(client, path, module):
    code = f"import sys; sys.path.insert(0, 'lib'); import {module}; print({module}.whose)"
    assert output_of(client, code, files=[{"path": path, "content": "whose = 'mine'"}]) == "mine\n"


@pytest.mark.parametrize(
    ("env", "code", "printed"),
    [
        ({"PYTHONHASHSEED": "0"}, "import sys; print(sys.flags.hash_randomization)", "0"),
        ({"PYTHONPATH": "/a:/b"}, "import os, sys; print(sys.path[1:3])", "['/a', '/b']"),
        ({"TZ": "Asia/Tokyo"}, "import time; print(time.tzname[0])", "JST"),
        ({"HOME": "/tmp"}, "import site; print(site.USER_BASE)", "/tmp/.local"),
        ({"TMPDIR": "/dev/shm"}, "import tempfile; print(tempfile.gettempdir())", "/dev/shm"),
        ({"MPLBACKEND": "svg"}, "import matplotlib; print(matplotlib.get_backend())", "svg"),
        ({"A": "b"}, "import os; os.system('echo $A$PYTHONPATH$CORDON_PRELOAD')", "b"),
    ],
)
def test_variables_that_are_read_at_start_take_effect(client, env, code, printed):
    assert output_of(client, code, env=env) == printed + "\n"


def test_matplotlib_shows_the_same_figures_warm_and_cold(client):
    code = """
        import matplotlib.pyplot as plt
        plt.plot([1, 2]); plt.title("żółw"); plt.figure(); plt.bar([1], [1])
        plt.show(); print(plt.get_fignums())
    """
    warm, cold = run(client, code), run(client, code, env=FORCE_COLD)
    for job in (warm, cold):
        assert (job["stdout"], job["stderr"], job["denials"], job["files"]) == ("[]\n", "", [], [])
    assert [result["image/png"][:8] for result in warm["results"]] == ["iVBORw0K"] * 2
    assert warm["results"] == cold["results"]


WRITE = (
    "def write(path, text):\n"
    "    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)\n"
    "    with open(path, 'w') as file: file.write(text)\n"
)


@pytest.mark.parametrize(
    ("before", "value", "printed"),
    [
        ("write('matplotlibrc', 'figure.dpi: 50')", "plt.figure().dpi", "50.0"),
        ("write('a/matplotlibrc', 'figure.dpi: 60'); os.chdir('a')", "plt.figure().dpi", "60.0"),
        (
            "write('/home/user/.config/matplotlib/stylelib/own.mplstyle', '')",
            "'own' in plt.style.available",
            "True",
        ),
        ("os.environ['mplbackend'.upper()] = 'svg'", "plt.get_backend()", "svg"),
        ("pass", "write('matplotlibrc', 'figure.dpi: 50') or plt.figure().dpi", "100.0"),
    ],
)
def test_matplotlib_reads_the_settings_that_it_finds_when_imported(client, before, value, printed):
    code = f"import os\n{WRITE}{before}\nimport matplotlib.pyplot as plt\nprint({value})\n"
    with counting(client, "cordon_starts_total") as starts:
        job = run(client, code + "plt.subplot(projection='3d').set_title('a'); plt.show()")
    assert (job["stdout"], job["stderr"], starts) == (printed + "\n", "", {"warm": 1})
    assert len(job["results"]) == 1


def test_a_session_reads_a_matplotlibrc_that_it_holds(client):
    with Session(client) as session:
        session.output("1", files=[{"path": "matplotlibrc", "content": "lines.linewidth: 7"}])
        job = session.run("import pandas; print(pandas.Series([1]).plot().lines[0].get_lw())")
    assert (job["stdout"], len(job["results"])) == ("7.0\n", 1), job


@pytest.mark.parametrize("module", ["random", "statistics", "json"])
def test_a_module_that_is_written_under_a_computed_name_shadows_a_preloaded_one(client, module):
    code = f"""
        import base64, os, pathlib
        pathlib.Path(os.extsep.join(["{module}", "py"])).write_text("whose = 'mine'")
        import {module}
        print({module}.whose, base64.b16encode(b"a"))
    """
    with counting(client, "cordon_starts_total") as starts:
        assert output_of(client, code) == "mine b'61'\n"
    assert starts == {"warm": 1}


def test_a_preloaded_module_has_its_real_spec_and_its_own_imports(client):
    code = """
        import importlib.util, sys
        print(type(importlib.util.find_spec("fractions").loader).__name__, "numbers" in sys.modules)
        import fractions
        print(fractions.__spec__.origin == fractions.__file__, "numbers" in sys.modules)
    """
    assert output_of(client, code) == "SourceFileLoader False\nTrue True\n"


def test_an_import_loads_the_same_modules_warm_and_cold(client):
    code = """
        # import pandas
        import io, os, sys
        for name in "json logging statistics subprocess tempfile urllib.parse dateutil.tz".split():
            if os.fork():
                os.wait()
                continue
            before = set(sys.modules)
            __import__(name)
            added = sorted(sys.modules.keys() - before)
            # The build's settings are imported only by the first module that asks for one.
            print(name, [each for each in added if "sysconfigdata" not in each], flush=True)
            os._exit(0)
    """
    assert output_of(client, code) == output_of(client, code, env=FORCE_COLD)


def test_a_variable_that_is_set_under_a_hidden_name_reaches_blas(client):
    code = """
        import os
        getattr(os, "envi" + "ron")["OPENBLAS_NUM_THREADS"] = "2"
        import numpy
        print((numpy.ones((400, 400)) @ numpy.ones((400, 400))).sum())
        print(len(os.listdir("/proc/self/task")))
    """
    limits = {"cpu_percent": min(200, 100 * len(os.sched_getaffinity(0)))}
    warm = output_of(client, code, limits=limits)
    assert warm == output_of(client, code, limits=limits, env=FORCE_COLD)


ANALYSIS = """
import numpy, pandas, matplotlib.pyplot as plt
table = pandas.DataFrame({"day": pandas.date_range("2020-01-01", periods=4), "n": numpy.arange(4)})
print(table.groupby(table.n % 2).n.sum().tolist(), type(table.n.values) is numpy.ndarray)
print(str(table.day[1].date()), numpy.random.default_rng(1).integers(1))
table.plot(y="n").figure.savefig("a.png")
print(type(plt.gca().transData.transform([[0, 0]])) is numpy.ndarray)
"""
ANALYSED = "[2, 4] True\n2020-01-02 0\nTrue\n"


def test_libraries_use_a_numpy_that_a_session_has_installed(client):
    install = """
import importlib.util, shutil, site, sys
own = site.getusersitepackages()
(original,) = importlib.util.find_spec("numpy").submodule_search_locations
shutil.copytree(original, f"{own}/numpy", ignore=shutil.ignore_patterns("tests", "*.a"))
sys.path.insert(1, own)
"""
    with Session(client, limits=PATIENT | {"disk_mb": 128, "memory_mb": 512}) as session:
        session.output(install)
        assert session.output(ANALYSIS) == ANALYSED
        assert session.value("numpy.__file__.startswith(own)") == "True"


def test_a_variable_reaches_numpy_however_it_is_set(client):
    code = """
import os
getattr(os, "envi" + "ron")["NUMPY_MADVISE_" + "HUGEPAGE"] = "0"
"""
    check = """
core = getattr(numpy, "_core" if numpy.__version__ >= "2" else "core")
print(core.multiarray._set_madvise_hugepage(False), os.listdir("/tmp"))
"""
    with counting(client, "cordon_starts_total") as starts:
        job = run(client, code + ANALYSIS + check)
    assert (job["stdout"], job["stderr"]) == (ANALYSED + "False []\n", "")
    assert starts == {"warm": 1}


def test_an_ordinary_program_gets_the_libraries_of_the_template(client):
    code = f"""
import contextlib, os, sys
os.environ["MODE"] = "test"; open("helper.py", "w").close()
with contextlib.suppress(ImportError): import lxml.etree, requests, yaml
opened = []; sys.addaudithook(lambda event, given: event == "open" and opened.append(given[0]))
import numpy, pandas, matplotlib.pyplot
print([path for path in opened if "-packages" in str(path)]){ANALYSIS}"""
    assert output_of(client, code) == "[]\n" + ANALYSED
    with Session(client, limits=PATIENT) as session:
        assert session.output(code) == "[]\n" + ANALYSED


def test_pandas_finds_an_optional_package_that_a_session_holds(client):
    with Session(client, limits=PATIENT) as session:
        session.upload("bottleneck.py", b"__version__ = '99.0'\n")
        code = "import pandas; pandas.core.nanops.bn.__version__"
        assert session.value(code) == "'99.0'"

"""Programs whose output and exit code must be those of a plain `python3 main.py`."""

NOISY = """
class Noisy:
    def __init__(self, name): self.name = name
    def __del__(self): print("freed", self.name)
"""

STARTING = {
    "main module": """
        import sys, __main__
        print(sorted(globals()), __name__, __spec__, __package__, __doc__, __file__)
        print(type(__loader__).__name__, type(__builtins__), vars(__main__) is globals())
        print(sys.argv, sys.orig_argv[1:], sys.path[0], sys._getframe().f_back)
    """,
    "search path": "import sys; print(sys.path[:4], len(sys.path_hooks), sys.executable)",
    "streams": """
        import sys
        for s in (sys.stdin, sys.stdout, sys.stderr):
            print(s.name, s.mode, s.encoding, s.errors, s.isatty(), s.line_buffering, s.fileno())
        print(sys.stdout.seekable(), sys.stdout is sys.__stdout__)
    """,
    "signals": """
        import signal
        print([signal.getsignal(n) for n in (1, 2, 13, 15, 17, 25)], signal.pthread_sigmask(0, []))
        # The C library keeps the two after these for itself, once there has been a thread.
        masks = [l[-9:] for l in open("/proc/self/status") if l.startswith(("SigBlk", "SigCgt"))]
        print([int(mask, 16) & ~(1 << signal.SIGSYS - 1) for mask in masks])  # That is for stops.
    """,
    "interpreter state": """
        import gc, os, sys
        print(gc.isenabled(), gc.get_threshold(), sys.getrecursionlimit(), sys.exc_info())
        print(sys.gettrace(), sys.flags.optimize, os.umask(0), os.open("/dev/null", 0))
    """,
    "main thread": """
        import os, threading
        print(threading.current_thread().name, threading.active_count())
        print(threading.main_thread().native_id == os.getpid(), threading.Thread().name)
    """,
    "logging": "import logging; logging.warning('a'); print(logging.root.level)",
    "warning": "import warnings; warnings.warn('old', DeprecationWarning)",
    "syntax warning": "print(1 is 1)",
    "annotations": "x: int = 1\nprint(__annotations__)",
    "own source": "import inspect\ndef f(): pass\nprint(inspect.getsource(f), inspect.stack()[1:])",
    "latin-1": "# coding: latin-1\nprint(ascii('é'))",
    "bad coding": "# coding: nonsense\nprint(1)",
    "end of input": "print(input('a? '))\ninput('b? ')",
    "pickle": "import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
    "unittest": """
        import io, unittest
        class Case(unittest.TestCase):
            def test_it(self): print("ran"); self.fail()
        unittest.main(testRunner=unittest.TextTestRunner(io.StringIO()))
    """,
    "doctest": '"""\n>>> 1 + 1\n3\n"""\nimport doctest; print(doctest.testmod())',
    "argparse": "import argparse; argparse.ArgumentParser().parse_args(['--help'])",
    "seeded": "import random; random.seed(1); print(random.random())",
    "time zone": """
        import datetime, os, time
        os.environ["TZ"] = "Asia/Tokyo"; time.tzset(); print(datetime.datetime.fromtimestamp(0))
    """,
    "temporary directory": """
        import os, tempfile
        os.environ["TMP" + "DIR"] = os.getcwd(); print(tempfile.gettempdir())
    """,
    "module written at run time": """
        open("statistics.py", "w").write("mean = 'mine'")
        import statistics
        print(statistics.mean)
    """,
    "asyncio": "import asyncio; print(asyncio.run(asyncio.to_thread(pow, 2, 5)))",
    "multiprocessing": """
        import multiprocessing
        def square(n): return n * n
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(square, [2, 3]), flush=True)
    """,
}

FAILING = {
    "traceback": "def f():\n    return [][0]\nprint('before')\nf()",
    "chained": "try: 1 / 0\nexcept Exception as e: raise ValueError('outer') from e",
    "syntax error": "print('never')\ndef f(:\n",
    "indentation": "if 1:\n\tx = 1\n        y = 2\n",
    "nul": "print(1)\0",
    "suggestion": "import collections\ncollections.Countr",
    "recursion": """
        def depth(n):
            try: return depth(n + 1)
            except RecursionError: return n
        print(depth(0))
        def endless(): endless()
        endless()
    """,
    "interrupt": "import os\ntry: os.kill(os.getpid(), 2); os.getpid()\nfinally: print('end')",
    "interrupt subclass": "class Stop(KeyboardInterrupt): pass\nraise Stop",
    "hook": "import sys; sys.excepthook = lambda kind, *_: print(kind); 1 / 0",
    "hook that exits": "import sys; sys.excepthook = lambda *_: sys.exit(9); 1 / 0",
    "hook that fails": "import sys; sys.excepthook = lambda *_: [][1]; 1 / 0",
    "thread": "import threading; threading.Thread(target=lambda: exit(4)).start()",
    "stack": "import traceback; traceback.print_stack()",
} | {
    f"exit({value})": f"import sys; print('out'); sys.exit({value})"
    for value in ("", "True", "256", "-1", "2**32 + 5", "2**70", "'why é'", "0.0", "(1, 2)", "[]")
}

ENDING = {
    "finalisers": NOISY + "a, _b, c = Noisy(1), Noisy(2), Noisy(3)",
    "cycle": NOISY + "a = Noisy(1); a.me = a; del a; print('end')",
    "finaliser in a frame": NOISY + "def f():\n    a = Noisy(1); 1 / 0\nf()",
    "finaliser after exit": NOISY + "def f():\n    a = Noisy(1); exit(3)\nf()",
    "held by a library": NOISY + "import json; json.kept = Noisy(1)",
    "held by sys": NOISY + "import sys; sys.kept = Noisy(1); b = Noisy(2)",
    "held by a cache": NOISY + "import typing; a = Noisy(1); typing.List[Noisy]",
    "collector off": NOISY + "import gc; gc.disable(); a = Noisy(1); a.me = a",
    "frozen": NOISY + "import gc; a = Noisy(1); gc.freeze()",
    "finaliser with replaced stdout": NOISY
    + "import io, sys; a = Noisy(1); sys.stdout = io.StringIO()",
    "generator": "def g():\n    try: yield\n    finally: print('closed')\nkept = g(); next(kept)",
    "coroutine": "async def f(): pass\nkept = f()",
    "weak reference": "import weakref\nclass A: pass\na = A(); weakref.finalize(a, print, 'gone')",
    "atexit order": NOISY + "import atexit\na = Noisy(0)\nfor n in 1, 2: atexit.register(print, n)",
    "atexit exit": "import atexit, os; atexit.register(os._exit, 6); print('lost')",
    "atexit after a thread": """
        import atexit, threading, time
        atexit.register(print, "atexit")
        threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
    """,
    "daemon": """
        import threading, time
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start(); print("end")
    """,
    "executor": """
        import concurrent.futures, time
        concurrent.futures.ThreadPoolExecutor().submit(lambda: (time.sleep(0.05), print("late")))
    """,
    "unclosed file": "f = open(1, 'w', closefd=False); f.write('flushed')",
    # A function makes the globals a cycle, which only the collector can free.
    "unclosed file in a cycle": "def g(): pass\nf = open(1, 'w', closefd=False); f.write('kept')",
    "unclosed bytes in a cycle": "def g(): pass\nf = open(1, 'wb', closefd=False); f.write(b'a')",
    "unclosed file in an object": """
        class Log:
            def __init__(self): self.file = open(1, "w", closefd=False)
        log = Log(); log.file.write("kept")
    """,
    "unclosed file behind a writer": """
        import csv
        def g(): pass
        writer = csv.writer(open(1, "w", closefd=False), lineterminator="!"); writer.writerow("ab")
    """,
    "unclosed file in a library": "import os; os.f = open(1, 'w', closefd=False); os.f.write('x')",
    "unclosed file and a generic": """
        import typing
        class Row:
            def parent(self): pass
        typing.Optional[Row]
        f = open(1, "w", closefd=False); f.write("flushed")
    """,
    "rewrapped": "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print(1)",
    "detached": "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.detach()); print(1)",
    "stdout without flush": """
        import sys
        class Out:
            def write(self, text): sys.__stdout__.write(text.upper())
        sys.stdout = Out(); print("a"); del Out.write; Out.__repr__ = lambda _: "Out"
    """,
    "closed stdout": "import sys; print(1); sys.stdout.close()",
    "closed descriptor": "import os; print(1); os.close(1)",
    "no stdout": "import sys; print(1); sys.stdout = None",
    "no stderr": "import sys; sys.stderr = None; sys.exit('why')",
    "C's buffer": "import ctypes; ctypes.CDLL(None).printf(b'from C'); print('from Python')",
    "fork": "import os; print('twice'); os.fork() and os.wait()",
    "exec": "import os; os.execvp('sh', ['sh', '-c', 'yes | head -1'])",
    "no main module": NOISY + "import sys; a = Noisy(1); del sys.modules['__main__']",
    "logging at the end": """
        import logging, logging.handlers, sys
        target = logging.StreamHandler(sys.stdout)
        logging.root.addHandler(logging.handlers.MemoryHandler(9, target=target))
        logging.warning("held back")
    """,
}

WRITE = "import os, sys\ndef write(name, text): open(name + os.extsep + 'py', 'w').write(text)\n"

# What a program does before an import decides what the import does.
IMPORTING = {
    "nothing is imported yet": """
        import sys
        print(sys.modules.keys() & {"numpy", "pandas", "decimal", "_json", "PIL", "IPython"})
    """,
    "submodule that was not imported": """
        import concurrent, json, logging, urllib, xml
        print([hasattr(*pair) for pair in [(concurrent, "futures"), (urllib, "request")]])
        import matplotlib
        print(hasattr(matplotlib, "pyplot"), hasattr(matplotlib, "colors"))
    """,
    "own module that pandas imports too": WRITE
    + "write('calendar', 'a = 1'); import calendar; print(calendar.a)",
    "own numpy": WRITE + "write('numpy', 'a = 1'); import numpy; print(numpy.a)",
    "own module under a library": WRITE + "write('bisect', 'print(1)'); import random",
    "own package": WRITE
    + "os.mkdir('json'); write('json/__init__', ''); write('json/decoder', 'a = 1')\n"
    + "import json.decoder; print(json.decoder.a)",
    "own module later on the path": WRITE
    + "os.mkdir('a'); write('a/csv', ''); sys.path.append('a'); import csv; print(csv.QUOTE_ALL)",
    "own module in an archive": """
        import os, sys, zipfile
        with zipfile.ZipFile("a.zip", "w") as archive: archive.writestr(f"csv{os.extsep}py", "a=1")
        sys.path.insert(0, "a.zip"); import csv; print(csv.a)
    """,
    "emptied path": "import sys; del sys.path[:]\ntry: import csv\nexcept ImportError: print(1)",
    "own module under numpy": WRITE
    + "write('numbers', '')\ntry: import numpy\nexcept AttributeError as error: print(error)",
    "own module under an accelerator": WRITE
    + "write('numbers', 'class Number: register = print\\nRational = int'); import decimal",
    "module that a library did without": WRITE
    + "write('msvcrt', 'print(1)')\ntry: import subprocess\nexcept ImportError: print(2)",
    "main module of a process pool": """
        import multiprocessing, sys
        print(sys.modules["__mp_main__"] is sys.modules["__main__"])
    """,
    "blocked module": "import sys; sys.modules['bisect'] = None; import random",
    "blocked accelerator": """
        import sys; sys.modules["_json"] = None
        import json; print(json.encoder.c_make_encoder)
    """,
    "blocked numpy": """
        import sys; sys.modules["numpy"] = None
        try: import pandas
        except ImportError: print("refused")
    """,
    "mock module": """
        import sys, types
        sys.modules["bisect"] = types.SimpleNamespace(bisect="mine")
        import random; print(random._bisect)
    """,
    "mock function": "import math; math.log = print; import random; print(random._log)",
    "mocks that must not be called": """
        import os, sys
        os.listdir = os.mkdir = os.access = os.path.exists = os.path.isfile = None
        import csv, fractions; print(fractions.Fraction(2, 4))
    """,
    "second import": """
        import sys, csv as first
        del sys.modules["csv"]; import csv; print(csv is first)
        import importlib; print(importlib.reload(csv) is csv, csv.__spec__.loader is csv.__loader__)
    """,
    "imports in threads": """
        import importlib, sys, threading
        sys.setswitchinterval(1e-6)
        names, found = ["csv", "fractions", "statistics", "decimal"] * 3, []
        def load(name): found.append((name, importlib.import_module(name)))
        threads = [threading.Thread(target=load, args=[name]) for name in names]
        [each.start() for each in threads], [each.join() for each in threads]
        print([sys.modules[name] is each and each.__spec__.has_location for name, each in found])
    """,
    "warnings filters": """
        import warnings
        print(warnings.filters); warnings.simplefilter("once")
        import numpy
        print([(action, kind.__name__) for action, _, kind, *_ in warnings.filters])
    """,
    "warning with no module to show it": "compile('1 is 1', 'a', 'exec'); open('/dev/null')",
    "seeds": """
        import random; random.seed(1)
        import numpy; numpy.random.seed(2); print(random.random(), numpy.random.rand())
    """,
    "backend chosen before pyplot": """
        import matplotlib; matplotlib.use("svg")
        import matplotlib.pyplot as plt, os
        print(type(plt.figure().canvas).__name__, os.path.isdir(matplotlib.get_configdir()))
    """,
}

PROGRAMS = STARTING | FAILING | ENDING | IMPORTING

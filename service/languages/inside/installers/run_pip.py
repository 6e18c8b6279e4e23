#!/usr/bin/env python3
"""The `pip` command. Unlike the host's, it serves whichever Python is first on PATH."""

import runpy
import sys

sys.path.insert(0, "/run/cordon/python")
import _cordon_layer

del sys.path[0]
_cordon_layer.install()
runpy.run_module("pip", run_name="__main__", alter_sys=True)

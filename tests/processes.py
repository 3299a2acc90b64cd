"""Run Python in a process of its own, without the seconds that importing pandas and XGBoost takes each time.

Each process is forked from one that has imported those two and done nothing else. monocf is imported afresh.
"""

import multiprocessing
import os
import runpy
import sys

_CAN_FORK = "forkserver" in multiprocessing.get_all_start_methods()
_CONTEXT = multiprocessing.get_context("forkserver" if _CAN_FORK else "spawn")
_CONTEXT.set_forkserver_preload(["pandas", "xgboost"])


def start(log, *words):
    """As `python -m MODULE ...` or `python -c CODE ...`, with standard error in the file `log`."""
    process = _CONTEXT.Process(target=_python, args=(str(log), *map(str, words)))
    process.start()
    return process


def finish(process, seconds=300):
    """Its exit status."""
    process.join(seconds)
    if process.is_alive():
        process.kill()
        raise TimeoutError
    return process.exitcode


def run(folder, code, *words):
    """Fails with the traceback unless the code runs to its end."""
    log = folder / "stderr.txt"
    assert finish(start(log, "-c", code, *words)) == 0, log.read_text()


def _python(log, option, source, *words):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), 2)
    sys.argv = [option, *words]
    if option == "-m":
        runpy.run_module(source, run_name="__main__")
    else:
        # A pool finds its functions by the name of their module.
        exec(source, vars(sys.modules["__main__"]))

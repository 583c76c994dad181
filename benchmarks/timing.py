"""What the benchmarks against limits and at scale share."""

import subprocess
import sys
import threading
import time

import numpy as np
from contenders import THREADS
from workloads import Data

from tfreel.transforms import RandomHorizontalFlip, RandomResizedCrop

CROPS = [RandomResizedCrop(224), RandomHorizontalFlip()]


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def best_in_turn(*functions, rounds=3):
    return np.min([[timed(function) for function in functions] for _ in range(rounds)], axis=0)


def drain(batches):
    for _ in batches:
        pass


def on_all_threads(function, parts):
    threads = [threading.Thread(target=function, args=[parts[i::THREADS]]) for i in range(THREADS)]
    for action in (threading.Thread.start, threading.Thread.join):
        drain(map(action, threads))


def in_child(code, *arguments):
    """Seconds and peak bytes."""
    start = time.perf_counter()
    peak = "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    script = f"import sys, tfreel\n{code}\n{peak}"
    output = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)])
    return time.perf_counter() - start, int(output.split()[-1]) * 1024


def run_named(benchmarks, usage):
    """Runs those named on the command line."""
    known = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= set(known):
        raise SystemExit(f"{usage}\nNames: {' '.join(known)}")
    for name in sys.argv[2:]:
        known[name](Data(sys.argv[1], "build/benchmarks"))
        sys.stdout.flush()

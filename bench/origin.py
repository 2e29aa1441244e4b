"""Measures what ranges and launch stacks cost for each launch, with no GPU.

usage: python3 bench/origin.py [BUILD_FOLDER], with Python 3.11 to 3.13
The stack is about that of a PyTorch operator: 60 native and 20 Python frames. Each figure is the median of interleaved
rounds. "Cold" first runs through 4 MB of memory, as a framework does between launches.
"""
import ctypes
import os
import statistics
import subprocess
import sys
import threading
from typing import Callable

ROUNDS = 7
LIBRARY = os.path.join(sys.argv[1] if len(sys.argv) > 1 else "build", "bench", "libbench_origin.so")


def nested(depth: int, action: Callable[[], object]) -> None:
    """Calls the action under Python frames that all differ."""
    for level in range(depth):
        code = compile("lambda inner: lambda: inner()", f"/venv/site-packages/framework/layer{level}.py", "eval")
        action = eval(code)(action)
    action()


def measure() -> None:
    library = ctypes.CDLL(LIBRARY)
    library.bench_capture_ns.restype = library.bench_range_ns.restype = ctypes.c_double
    done = threading.Lock()

    def captures() -> None:
        print(library.bench_capture_ns(20000, False), library.bench_capture_ns(300, True))

    def autograd() -> None:
        ctypes.CDLL(None).prctl(15, b"pt_autograd_0")
        captures()
        done.release()

    nested(17, captures)
    backward = eval(compile("lambda: done.acquire()", "/venv/site-packages/torch/autograd/graph.py", "eval"), locals())
    backward.__code__ = backward.__code__.replace(co_name="backward", co_qualname="backward")
    done.acquire()
    threading.Timer(0.05, autograd).start()
    nested(2, backward)
    print(library.bench_range_ns(50000))


def main() -> None:
    results: dict[str, list[list[float]]] = {"": [], "launch-stacks=1": []}
    for _ in range(ROUNDS):
        for options, rounds in results.items():
            environment = dict(os.environ, KERNTAP_OPTIONS=options, BENCH_IS_CHILD="1")
            output = subprocess.check_output([sys.executable, *sys.argv], env=environment)
            rounds.append([float(word) for word in output.split()])
    plain, stacks = ([statistics.median(column) for column in zip(*rounds)] for rounds in results.values())
    print(f"{'ns a call':32}{'ranges':>10}{'with stacks':>14}")
    names = ["capture", "capture, cold", "autograd thread", "autograd thread, cold", "push and pop"]
    for index, name in enumerate(names):
        print(f"{name:32}{plain[index]:10.0f}{stacks[index]:14.0f}")


if "BENCH_IS_CHILD" in os.environ:
    measure()
else:
    main()

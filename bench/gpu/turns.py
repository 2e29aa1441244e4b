"""Starts a workload under several tools at once, and lets them use the GPU one at a time."""
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator, NamedTuple

PATIENCE_S = 120
WORKER = Path(__file__).with_name("worker.py")


class Batch(NamedTuple):
    """Some steps and the wait for the GPU after them. `end` is a time of day."""
    end: float
    seconds: float
    steps: int


class Worker:
    """`{}` in a tool's command stands for the name of its output."""

    def __init__(self, workload: str, tool: str, command: str) -> None:
        self.tool, self.name = tool, f"{workload}-{tool.replace(' ', '_')}"
        self.step_seconds: list[float] = []
        self.listener = socket.socket(socket.AF_UNIX)
        Path(self.name).unlink(missing_ok=True)
        self.listener.bind(self.name)
        self.listener.listen()
        self.listener.settimeout(PATIENCE_S)
        with open(f"{self.name}.log", "w") as log:
            self.process = subprocess.Popen(
                [*shlex.split(command.format(self.name)), sys.executable, str(WORKER), workload, self.name, tool],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)

    def ask(self, steps: int) -> float:
        answer = self.tell(str(steps)).split()
        if not answer:
            raise RuntimeError(f"{self.name} failed: {Path(f'{self.name}.log').read_text()[-1500:]}")
        seconds, self.peak_bytes = map(float, answer)
        return seconds

    def tell(self, line: str) -> str:
        print(line, file=self.stream, flush=True)
        return self.stream.readline()

    @contextlib.contextmanager
    def running(self, batch_steps: int) -> Iterator[list[Batch]]:
        """The worker runs steps for as long as the block lasts. The list is filled at its end."""
        batches: list[Batch] = []
        self.tell(f"run {batch_steps}")
        yield batches
        batches += (Batch(*batch) for batch in json.loads(self.tell("stop")))

    def warm_up(self) -> None:
        if hasattr(self, "stream"):
            return
        self.connection = self.listener.accept()[0]
        self.connection.settimeout(PATIENCE_S)
        self.stream = self.connection.makefile("rw")
        self.ask(0)

    def take_turn(self, steps: int) -> None:
        self.step_seconds.append(self.ask(steps) / steps)

    def end(self) -> float:
        """The seconds until the tool has ended too."""
        start = time.monotonic()
        self.connection.shutdown(socket.SHUT_WR)
        self.process.wait(PATIENCE_S)
        return time.monotonic() - start


@contextlib.contextmanager
def started(workload: str, tools: dict[str, str]) -> Iterator[dict[str, Worker]]:
    workers = {tool: Worker(workload, tool, command) for tool, command in tools.items()}
    try:
        yield workers
    finally:
        for worker in workers.values():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(worker.process.pid, signal.SIGKILL)


def interleave(workers: list[Worker], rounds: int, turn_seconds: float) -> int:
    """Each round starts with another tool. Gives the steps in a turn."""
    with ThreadPoolExecutor(3 if workers[0].name.startswith("training") else len(workers)) as pool:
        list(pool.map(Worker.warm_up, workers))
    steps = max(1, round(turn_seconds * 4 / workers[0].ask(4)))
    for first in range(rounds):
        for index in range(len(workers)):
            workers[(first + index) % len(workers)].take_turn(steps)
    return steps


def under_library(variable: str, name: str) -> str:
    """The command prefix that sets a variable to one of the libraries that are built beside the programs."""
    library = shutil.which(name)
    if not library:
        raise RuntimeError(f"{name} is not on PATH; scripts/gpu-programs builds it")
    return f"env {variable}={shlex.quote(os.path.abspath(library))}"


def check_floor(output: str) -> None:
    """The driver ignores a library that it cannot load, and the floor would then seem to cost nothing."""
    if not re.search(r"floor: [1-9]\d* records", output):
        raise RuntimeError(f"the floor recorded nothing: {output[-500:]}")


def ratio(times: list[float], base_times: list[float]) -> str:
    ratios = [own / base for own, base in zip(times, base_times)]
    return f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"


def ratio_with_interval(times: list[float], base_times: list[float]) -> str:
    """The median of many ratios, and its 95% interval."""
    ratios = sorted(own / base for own, base in zip(times, base_times))
    outside = max(0, int(len(ratios) / 2 - 0.98 * len(ratios) ** 0.5))
    return f"{statistics.median(ratios):.3f} ({ratios[outside]:.3f} to {ratios[-1 - outside]:.3f})"

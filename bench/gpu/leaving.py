"""What attaching, leaving and --duty cost. docs/benchmarks.md has the method.

Two processes that run the same launch-bound steps differ by some percent. So these experiments also compare stretches
of one process with each other, which only a profiler that can leave makes possible.
"""
import contextlib
import json
import os
import sqlite3
import statistics
import subprocess
import time

from turns import Batch, Worker, interleave, ratio, ratio_with_interval, started, under_library

Span = tuple[float, float]
BATCH_SECONDS = 0.02  # short enough for a stall to show


def seconds_a_step(batches: list[Batch]) -> float:
    return sum(batch.seconds for batch in batches) / sum(batch.steps for batch in batches)


def touches(batch: Batch, spans: list[Span]) -> bool:
    return any(batch.end > start and batch.end - batch.seconds < end for start, end in spans)


def windows_of(recording: str) -> list[Span]:
    subprocess.run(["kerntap", "export", "-o", "windows.sqlite", recording], check=True, capture_output=True)
    with contextlib.closing(sqlite3.connect("windows.sqlite")) as database:
        edges = database.execute("SELECT time_ns / 1e9, id FROM raw_window ORDER BY time_ns").fetchall()
    os.unlink("windows.sqlite")
    return [(start, end) for (start, number), (end, _) in zip(edges, [*edges[1:], (time.time(), 0)]) if number]


def visit(worker: Worker, seconds: float) -> Span:
    """Gives the time in which it was traced."""
    recording = f"{worker.name}.ktap"
    with open(f"{worker.name}.visits", "a") as log:
        subprocess.run(["kerntap", "record", "-f", "-o", recording, "--duration", str(seconds), "-p",
                        str(worker.process.pid)], stderr=log, check=True, timeout=60)
    return windows_of(recording)[0]


def stalls(workload: str) -> None:
    """The first visit enters by ptrace and loads the libraries."""
    tools = {"bare": "", "bare again": "", "standby": "kerntap standby", "visited": ""}
    with started(workload, tools) as workers:
        steps = interleave(list(workers.values()), 0, BATCH_SECONDS)
        visited = workers["visited"]
        for name in "first", "second", "third":
            with visited.running(steps) as batches:
                time.sleep(0.3)
                start, end = visit(visited, 1)
            usual = statistics.median(batch.seconds for batch in batches)
            longest = [max(batch.seconds for batch in batches if (batch.end < (start + end) / 2) == is_start) - usual
                       for is_start in (True, False)]
            print(f"{workload}, {name} visit: a step was late by at most {longest[0] * 1e3:.0f} ms at the start and "
                  f"{longest[1] * 1e3:.0f} ms at the end")
        interleave(list(workers.values()), 8, 0.25)
        for tool in list(tools)[1:]:
            print(f"  {tool} over bare: {ratio(workers[tool].step_seconds, workers['bare'].step_seconds)}")


def duty(workload: str) -> None:
    """The recorded worker runs for a minute in all, and the bare one for a moment between its turns."""
    with started(workload, {"bare": "", "duty": "kerntap record -f -o {}.ktap --duty 5%"}) as workers:
        steps = interleave(list(workers.values()), 0, BATCH_SECONDS)
        batches: dict[str, list[Batch]] = {tool: [] for tool in workers}
        for _ in range(10):
            for tool, seconds in ("bare", 0.4), ("duty", 6):
                with workers[tool].running(steps) as turn:
                    time.sleep(seconds)
                batches[tool] += turn
        workers["duty"].end()
    windows = windows_of(f"{workload}-duty.ktap")
    with_edges = [(start - 0.2, end + 0.5) for start, end in windows]
    between = [batch for batch in batches["duty"] if not touches(batch, with_edges)]
    traced = [batch for batch in batches["duty"] if touches(batch, windows)]
    whole = seconds_a_step(batches["duty"])
    print(f"{workload} under --duty 5%: {whole / seconds_a_step(batches['bare']):.4f} of a bare process, "
          f"{whole / seconds_a_step(between):.4f} of its own steps between windows; "
          f"{sum(batch.seconds for batch in traced):.1f} s were traced, in "
          f"{sum(any(touches(batch, [window]) for batch in traced) for window in windows)} windows")


def launch_path() -> None:
    """One process switches among the levels of dimmer.c at each step."""
    levels = ["records alone", "an empty callback", "kerntap's callbacks", "those and the CPU's timer"]
    record = under_library("KERNTAP_CUPTI", "libdimmer.so") + " kerntap record -f -o {}.ktap --counters off --cpu off"
    with started("launch-bound", {"dimmed": record}) as workers:
        interleave(list(workers.values()), 1, 0.5)
        rounds: list[list[float]] = json.loads(workers["dimmed"].tell(f"dim 40 {len(levels)}"))
    base, *others = ([times[level] for times in rounds] for level in range(len(levels)))
    print(f"launch-bound: {len(base)} rounds, and {statistics.median(base) * 1e3:.2f} ms a step with {levels[0]}")
    for level, times in zip(levels[1:], others):
        print(f"  {level}: {ratio_with_interval(times, base)}")

"""Benchmarks on an NVIDIA GPU, beside bare runs, nsys, ncu and torch.profiler. docs/benchmarks.md has the method.

usage: run.py [EXPERIMENT...]   with kerntap, nsys, ncu and the programs that `scripts/gpu-programs` builds on PATH.
Recordings and logs stay in the working folder.
"""
import contextlib
import functools
import glob
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

import leaving
from accuracy import compare, describe, report
from turns import check_floor, interleave, ratio, started, under_library

RECORD = "kerntap record -f -o {}.ktap"
NSYS = "nsys profile -t cuda,nvtx -s none --cpuctxsw none -f true -o {}"
NCU = "ncu --clock-control none --cache-control none --metrics "
ONE_PASS = ("dram__bytes_read.sum,dram__bytes_write.sum,sm__cycles_active.avg,sm__cycles_elapsed.avg,"
            "sm__inst_executed.sum,sm__pipe_tensor_cycles_active.avg,sm__warps_active.avg")
# The steps to sample, about two seconds of them, and the steps to measure exactly.
WORKLOADS = {"training": (40, 1), "launch-bound": (60, 1), "graphs": (2000, 3), "compiled": (400, 5), "jax": (200, 5),
             "fp64": (2000, 5), "decoding": (2000, 3)}


def floor() -> str:
    """The command prefix that loads floor.c."""
    return under_library("CUDA_INJECTION64_PATH", "libfloor.so")


def size_bytes(pattern: str) -> int:
    return sum(map(os.path.getsize, glob.glob(pattern)))


def bytes_per_launch(tool: str, name: str, launches: int) -> str:
    if tool == "torch.profiler":
        events = json.loads(Path(f"{name}.json").read_text())["traceEvents"]
        return f"{size_bytes(f'{name}.json') / sum(event.get('cat') == 'kernel' for event in events):.0f}"
    size = size_bytes(f"{name}.ktap/*.ktj") + (size_bytes(f"{name}.nsys-rep") or size_bytes(f"{name}.qdstrm"))
    return f"{size / launches:.0f}" if size else "-"


def against_peers(workload: str) -> None:
    tools = {"bare": "", "kerntap": RECORD, "nsys": NSYS, **({} if workload == "jax" else {"torch.profiler": ""})}
    tools |= {"bare again": "", "floor": floor()} if workload in ("training", "launch-bound") else {}
    with started(workload, tools) as workers:
        steps = interleave(list(workers.values()), 9 if workload == "launch-bound" else 5, 0.5)
        endings = {tool: workers[tool].end() for tool in tools}
        bare, launches = workers["bare"], report(f"{workload}-kerntap.ktap")["totals"]["launches"]
        print(f"{workload}: {statistics.median(bare.step_seconds) * 1e3:.2f} ms a step, {steps} steps a turn")
        for worker in (workers[tool] for tool in tools if tool != "bare"):
            print(f"  {worker.tool}: time {ratio(worker.step_seconds, bare.step_seconds)}, "
                  f"{bytes_per_launch(worker.tool, worker.name, launches)} bytes a launch, "
                  f"{(worker.peak_bytes - bare.peak_bytes) / 1e6:+.0f} MB, "
                  f"ends {endings[worker.tool] - endings['bare']:+.1f} s")
        if "floor" in tools:
            check_floor(Path(f"{workers['floor'].name}.log").read_text())
            print(f"  kerntap over floor: {ratio(workers['kerntap'].step_seconds, workers['floor'].step_seconds)}")


def accuracy() -> None:
    """All start at once, and each then has the GPU to itself. Only steps after the warm-up count, and every launch in
    them is measured, since what a kernel finds in the cache differs from one layer to the next."""
    windowed = f"{RECORD} --capture-range cudaProfilerApi"
    tools = {"sampled": windowed, "exact": f"{windowed} --counters exact --per-site all"}
    with contextlib.ExitStack() as stack:
        pairs = {workload: stack.enter_context(started(workload, tools)) for workload in WORKLOADS}
        for workload, workers in pairs.items():
            for worker, steps in zip(workers.values(), WORKLOADS[workload]):
                worker.warm_up()
                worker.take_turn(steps)
                worker.end()
            print(f"{workload}:", describe(compare(f"{workload}-sampled.ktap", f"{workload}-exact.ktap")), flush=True)


def options() -> None:
    """A GPU has one sampler, and none beside PC sampling, so these do without it."""
    base = f"{RECORD} --counters off"
    tools = {"default": base, "no ranges": f"{base} env -u NVTX_INJECTION64_PATH",
             "launch stacks": f"{base} --launch-stacks", "PC sampling": f"{RECORD} --pc-sampling"}
    with started("training", tools) as workers:
        interleave(list(workers.values()), 7, 0.6)
        for tool in list(tools)[1:]:
            print(f"{tool} over default: {ratio(workers[tool].step_seconds, workers['default'].step_seconds)}")
        for worker in workers.values():
            worker.end()


def duty_shares() -> None:
    with started("training", {"duty": f"{RECORD} --duty 5%", "full": RECORD}) as workers:
        steps = interleave(list(workers.values()), 0, 1)
        for worker, seconds in zip(workers.values(), (60, 4)):
            worker.take_turn(seconds * steps)
            worker.end()
    shares = {kernel["id"]: kernel["time_share"] for kernel in report("training-duty.ktap")["kernels"]}
    top = report("training-full.ktap")["kernels"][:10]
    worst = max(abs(shares[kernel["id"]] - kernel["time_share"]) for kernel in top)
    print(f"under --duty 5% the top ten shares differ by at most {worst * 100:.2f} points")


def ncu_step() -> None:
    with started("training", {"bare": "", "ncu": f"{NCU}{ONE_PASS} --profile-from-start off"}) as workers:
        for worker, steps in zip(workers.values(), (10, 1)):
            worker.warm_up()
            worker.take_turn(steps)
        print(f"one training step under ncu: {ratio(workers['ncu'].step_seconds, workers['bare'].step_seconds)}")


def output_of(command: str) -> str:
    with open("command.log", "w+") as log:
        subprocess.run(shlex.split(command), stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True, timeout=400)
        log.seek(0)
        return log.read()


def storm(prefix: str, arguments: str) -> tuple[float, float]:
    """Microseconds a launch, and the program's peak megabytes."""
    peak = "import os, sys; print('peak', os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)[2][2])"
    text = output_of(f"{prefix.format('storm')} {sys.executable} -S -c {shlex.quote(peak)} launch_storm {arguments}")
    if prefix == floor():
        check_floor(text)
    return float(re.findall(r"ns_per_launch (\d+)", text)[0]) / 1e3, float(re.findall(r"peak (\d+)", text)[0]) / 1e3


def empty_launches() -> None:
    for arguments in "200000", "1000000 graph":
        tools = {"bare": "", "floor": floor(), "kerntap": RECORD, **({} if "graph" in arguments else {"nsys": NSYS})}
        rounds = [[storm(command, arguments) for command in tools.values()] for _ in range(3)]
        for tool, results in zip(tools, zip(*rounds)):
            times, peaks = zip(*results)
            print(f"launch_storm {arguments}, {tool}: {statistics.median(times):.2f} us a launch ({min(times):.2f} to "
                  f"{max(times):.2f}), {statistics.median(peaks):.0f} MB")


def exact_launches() -> None:
    ours = storm(f"{RECORD} --counters exact --per-site all --metrics {ONE_PASS}", "2000")[0]
    theirs = storm(f"{NCU}{ONE_PASS} --target-processes all", "100")[0]
    print(f"an exactly measured launch: {ours:.0f} us, under ncu {theirs:.0f} us, {theirs / ours:.1f} times as long")


def timed_report(recording: str) -> tuple[float, int]:
    """Its seconds, and its peak kilobytes."""
    start = time.monotonic()
    with subprocess.Popen(["kerntap", "report", recording], stdout=subprocess.DEVNULL) as child:
        peak_kb = os.wait4(child.pid, 0)[2].ru_maxrss
    return time.monotonic() - start, peak_kb


def marathon() -> None:
    for millions in 10, 100:
        text = output_of(f"env KERNELS={millions}000000 {RECORD.format(millions)} sh -c 'scenarios marathon && >ended'")
        summary_seconds = time.time() - os.path.getmtime("ended")
        memory = [[int(number) // 10**6 for number in pair] for pair in re.findall(r"memory (\d+) (\d+)", text)]
        seconds, peak_kb = sorted(timed_report(f"{millions}.ktap") for _ in range(3))[1]
        result = report(f"{millions}.ktap")
        print(f"{millions} million: {result['totals']}, complete {result['complete']}, longest kernel "
              f"{max(kernel['max_ns'] for kernel in result['kernels'])} ns, "
              f"{size_bytes(f'{millions}.ktap/*.ktj')} bytes\n  host and GPU MB at each tenth: {memory}\n"
              f"  summary after {summary_seconds:.1f} s; report: {seconds:.2f} s, {peak_kb / 1e3:.0f} MB", flush=True)


def churn() -> None:
    for tool, prefix in {"floor": floor(), "kerntap": RECORD.format("churn")}.items():
        text = output_of(f"env GRAPHS=240000 {prefix} scenarios churn")
        if tool == "floor":
            check_floor(text)
        megabytes = [int(number) // 10**6 for number in re.findall(r"memory (\d+)", text)]
        print(f"240,000 graphs, {tool}: host MB along the way: {megabytes}")


EXPERIMENTS: dict[str, Callable[[], None]] = {
    **{name: functools.partial(against_peers, name) for name in WORKLOADS}, "accuracy": accuracy,
    **{f"duty-{name}": functools.partial(leaving.duty, name) for name in WORKLOADS},
    **{f"stalls-{name}": functools.partial(leaving.stalls, name) for name in ("training", "launch-bound", "graphs")},
    "launch-path": leaving.launch_path, "shares": duty_shares,
    "options": options, "ncu": ncu_step, "empty": empty_launches, "exact": exact_launches,
    "marathon": marathon, "churn": churn}

if __name__ == "__main__":
    failed = False
    print(output_of("nvidia-smi --query-gpu=name,driver_version --format=csv,noheader").strip())
    for experiment in sys.argv[1:] or EXPERIMENTS:
        try:
            EXPERIMENTS[experiment]()
        except (OSError, RuntimeError, LookupError, subprocess.SubprocessError) as error:
            print(f"{experiment} failed: {error!r}")
            failed = True
        sys.stdout.flush()
    sys.exit(failed)

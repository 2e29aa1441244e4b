"""Attaches to running jobs again and again, at random moments, and checks that none is harmed.

usage: soak.py [--cycles N] [--seconds S] [--cupti PATH]... [KIND...]
It needs kerntap and the programs that `scripts/gpu-programs` builds on PATH. All jobs run side by side: one of each
kind with the program's own CUPTI, and one more for each --cupti. Half of them are entered by ptrace and half stand by.
"""
import argparse
import collections
import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PYTHON_JOB = [str(Path(__file__).with_name("soak_job.py"))]
COMMANDS = {
    **{kind: [sys.executable, *PYTHON_JOB] for kind in ("eager", "graph", "capturing", "compiled", "jax")},
    **{kind: ["soak_job"] for kind in ("threads", "waking", "conditional")},
    "nccl": [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1",
             "--nproc-per-node=2", *PYTHON_JOB]}
KILLED_SHARE = 0.02
# The eager job ends by starting torch.profiler, whose imports are slow while all the other jobs keep the host busy.
ENDING_LIMIT_S = 45


def visit(job, name, chance):
    """Gives a word for how it went."""
    command = ["kerntap", "record", "-f", "-o", f"{name}.ktap", "--counters", "off", "-p", str(job.pid)]
    if chance.random() < KILLED_SHARE:
        with subprocess.Popen(command, stderr=subprocess.PIPE) as record:
            record.stderr.readline()
            time.sleep(chance.uniform(0, 0.1))
            record.kill()
        return "killed"
    record = subprocess.run([*command, "--duration", f"{chance.randint(60, 200)}ms"], capture_output=True, text=True)
    with open(f"{name}.visits", "a") as log:
        log.write(record.stderr)
    if record.returncode:
        return "FAILED"
    report = json.loads(subprocess.check_output(["kerntap", "report", "--format", "json", f"{name}.ktap"]))
    return ("INCOMPLETE" if not report["complete"] else "stayed" if "not quite left" in record.stderr
            else "left" if report["totals"]["launches"] else "empty")


def stop(job, name):
    """Gives the seconds that it took to end. A job that is stuck is aborted, so that its log shows where."""
    start = time.monotonic()
    Path(f"{name}.stop").touch()
    for next_signal, patience_s in (signal.SIGABRT, ENDING_LIMIT_S), (signal.SIGKILL, 5):
        try:
            job.wait(patience_s)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, next_signal)
    return time.monotonic() - start


def soak(name, kind, cupti, is_on_standby):
    outcomes = collections.Counter()
    chance = random.Random(name)
    for ending in "ready", "stop":
        Path(f"{name}.{ending}").unlink(missing_ok=True)
    with open(f"{name}.log", "w") as log:
        job = subprocess.Popen([*["kerntap", "standby"] * is_on_standby, *COMMANDS[kind], kind, name], stdout=log,
                               stderr=log, env={**os.environ, "KERNTAP_CUPTI": cupti, "PYTHONFAULTHANDLER": "1"},
                               start_new_session=True)
    while job.poll() is None and outcomes.total() < options.cycles and time.monotonic() < deadline:
        time.sleep(chance.uniform(0, 0.05))
        if os.path.exists(f"{name}.ready"):
            outcomes[outcome := visit(job, name, chance)] += 1
    if outcomes and outcome == "killed":
        time.sleep(5)  # for the job to notice
    ending_s = stop(job, name)
    is_unharmed = job.wait() == 0 and "all right" in Path(f"{name}.log").read_text()
    print(f"{kind}, {Path(cupti).name or 'its own CUPTI'}, {'standby' if is_on_standby else 'ptrace'}: "
          f"{'unharmed' if is_unharmed else f'HARMED (status {job.returncode})'}, {dict(outcomes)}, "
          f"ended in {ending_s:.1f} s", flush=True)
    has_left = outcomes["left"] > 0 or kind in ("threads", "waking")  # CUPTI must stay in these.
    return outcomes.total(), is_unharmed and has_left and not any(map(str.isupper, outcomes))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cycles", type=int, default=63, help="for each job")
parser.add_argument("--seconds", type=float, default=600)
parser.add_argument("--cupti", action="append", default=[""])
parser.add_argument("kinds", nargs="*", default=list(COMMANDS))
options = parser.parse_args()
deadline = time.monotonic() + options.seconds
jobs = [(f"{kind}{index}-{number}", kind, cupti, (index + number) % 2 == 1)
        for index, kind in enumerate(options.kinds) for number, cupti in enumerate(options.cupti)]
with ThreadPoolExecutor(len(jobs)) as pool:
    counts, passes = zip(*pool.map(lambda job: soak(*job), jobs))
print(f"{sum(counts)} cycles; {sum(passes)} of {len(jobs)} jobs passed")
sys.exit(not all(passes))

"""Holds kerntap's diagnoses against the faults that were planted, and its bounds against the gains from mending them.

usage: check_diagnoses.py KERNTAP FOLDER
FOLDER is what bench/workloads/diagnoses/record-all leaves. The real gains come from the programs' own timers. It fails
when a fault is not its kernel's first diagnosis, when the mended twin gets that diagnosis too or computes something
else, or when a gain exceeds its bound. Where Nsight Compute ran, its rules follow, the greatest estimate first.
"""
import csv
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

PROGRAMS = ("planted", "unseen", "applications")


def read_diagnoses(kerntap: str, recording: Path) -> dict[str, list[Any]]:
    command = [kerntap, "report", str(recording), "--format", "json", "--steps", "all"]
    kernels = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["kernels"]
    return {re.sub(r"^void |\(.*", "", kernel["name"]): kernel["diagnoses"] for kernel in kernels}


def read_ncu_rules(path: Path, case: str) -> str:
    """Its local estimates are of one unit and not of the kernel's time, so those rules are left out."""
    rows = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
    rules = {(float(row["Estimated Speedup"]), row["Rule Name"]) for row in rows
             if row["Kernel Name"].startswith(f"void {case}<0>") and row["Estimated Speedup Type"] == "global"}
    return ", ".join(f"{name} {percent:.0f}%" for percent, name in sorted(rules, reverse=True) if percent >= 10)


def check(case: dict[str, str], diagnoses: dict[str, list[Any]], ncu_path: Path) -> bool:
    name, kind = case["case"], case["diagnosis"]
    first, *_ = diagnoses[f"{name}<false>"] or [{"kind": "nothing", "gain_ns": 0}]
    twin_kinds = [diagnosis["kind"] for diagnosis in diagnoses[f"{name}<true>"]]
    time_us, bound_us = float(case["faulty_us"]), first["gain_ns"] / 1e3
    gain_us = time_us - float(case["mended_us"])
    failures = {"MISSED": first["kind"] != kind, "TWIN TOO": kind in twin_kinds, "EXCEEDED": gain_us > bound_us,
                "RESULTS DIFFER": case["results"] != "agree"}
    print(f"{name:17} {first['kind']:22} {time_us:7.0f} {bound_us:7.0f} {gain_us:7.0f}  {' '.join(twin_kinds):15}",
          *[failure for failure, has_failed in failures.items() if has_failed], read_ncu_rules(ncu_path, name))
    return not any(failures.values())


def check_program(kerntap: str, folder: Path, program: str) -> bool:
    diagnoses = read_diagnoses(kerntap, folder / f"{program}.ktap")
    cases = csv.DictReader((folder / f"{program}.tsv").read_text().splitlines(), delimiter="\t")
    return all([check(case, diagnoses, folder / "ncu.csv") for case in cases])


print(f"{'case':17} {'first diagnosis':22} {'µs':>7} {'up to':>7} {'gain':>7}  twin")
sys.exit(not all([check_program(sys.argv[1], Path(sys.argv[2]), program) for program in PROGRAMS]))

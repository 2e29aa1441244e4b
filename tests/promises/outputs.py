"""Holds kerntap to its two promises: released recordings open whole, and released names keep their meaning.

usage: outputs.py check KERNTAP               compares with released.jsonl; this is the test
       outputs.py pin KERNTAP                 adds what a release gives to released.jsonl, where it has no line yet
       outputs.py compare OLD NEW RECORDING…  shows every difference between two builds, in all views and exports

A later release may add keys, columns, tables and flags. It may change a value only to correct it, and then the value
must be listed in corrections.txt. Sentences for people, such as warnings, may be reworded.
"""
import csv
import difflib
import fnmatch
import hashlib
import io
import json
import math
import re
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
FIXTURES = HERE.parent / "fixtures"
VIEWS = ["kernel", "site", "launch", "process", "range", "stack", "idle", "function"]
COMMANDS = ["record", "report", "annotate", "code", "diff", "export", "import", "metrics", "doctor"]
PINNED = [
    *(f"report gpt.ktap --by {view} --top 1 --format {kind}" for view in VIEWS[:-1] for kind in ("json", "csv")),
    *(f"report {name}.ktap --top 2 --format json"
      for name in ("gpt-exact", "hang", "known-counts", "known-counts-pc", "known-counts-replay", "torchrun")),
    "report gpt.ktap --from 16s --to 17s --top 1 --format json",
    "report events.ktap --by launch --format json",
    "report events.ktap --by launch --format csv",
    "diff known-counts.ktap known-counts-pc.ktap --top 1 --format json",
    "export known-counts.ktap --format sqlite",
    "export torchrun.ktap --format sqlite",
    *(f"{command} --help" for command in COMMANDS),
    # Steps, operators, memory, collectives and diagnoses.
    *(f"report {name}.ktap --by {view} --top 1 --format {kind}" for kind in ("json", "csv")
      for name, view in (("manual/lora", "step"), ("manual/lora", "operator"), ("manual/lora", "module"),
                         ("memory/leak", "memory"), ("collectives/ddp", "collective"),
                         ("diagnoses/softmax", "variant"))),
    "report diagnoses/transposes.ktap --top 1 --format json",
    "annotate diagnoses/transposes.ktap -k tr_tile<0> --format json",
    "diff manual/lora.ktap manual/lora-sdpa.ktap --top 1 --format json",
    "export collectives/ddp.ktap --format sqlite",
    *(f"{command} -h" for command in [*COMMANDS, "standby", "top"]),
]


def read_database(path, is_whole):
    """Each table's columns with their types, and its number of rows or a digest of them."""
    tables = {}
    with sqlite3.connect(path) as database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type != 'index'").fetchall():
            rows = database.execute(f'SELECT * FROM "{name}"').fetchall()
            columns = database.execute(f'PRAGMA table_info("{name}")').fetchall()
            tables[name] = {"columns": [f"{row[1]} {row[2]}" for row in columns],
                            "rows": hashlib.sha1(repr(rows).encode()).hexdigest() if is_whole else len(rows)}
    return tables


def output_of(kerntap, command, is_whole=False):
    """What a command gives, as nested lists and dictionaries."""
    words = command.split()
    is_help = words[-1] in ("--help", "-h")
    with tempfile.TemporaryDirectory() as folder:
        target = ["-o", f"{folder}/out"] if words[0] == "export" and not is_help else []
        done = subprocess.run([kerntap, *words, *target], cwd=FIXTURES, capture_output=True, text=True)
        if done.returncode:
            return {"status": done.returncode, "error": done.stderr}
        if "sqlite" in words:
            return read_database(target[1], is_whole)
        if target:
            return hashlib.sha1(Path(target[1]).read_bytes()).hexdigest()
    if is_help:
        lines = re.findall(r"^  (?:(-\w), )?(--[\w-]+)", done.stdout, re.MULTILINE)
        return {flag: True for pair in lines for flag in pair if flag and flag != "--help-all"}
    if "json" in words:
        return json.loads(done.stdout)
    return list(csv.reader(io.StringIO(done.stdout))) if "csv" in words else done.stdout


def is_same(old, new):
    try:
        return old == new or math.isclose(float(old), float(new), rel_tol=1e-6)
    except (TypeError, ValueError):
        return False


def differences(old, new, path=""):
    """What `new` lacks or has changed. It may have more keys, and more items at the end of a list."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key), f"{path}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for index, value in enumerate(old):
            yield from differences(value, new[index] if index < len(new) else None, f"{path}/{index}")
    elif not is_same(old, new):
        yield path, old, new


def read_pins():
    path = HERE / "released.jsonl"
    return dict(json.loads(line) for line in path.read_text().splitlines()) if path.exists() else {}


def pin(kerntap):
    pins = read_pins()
    with open(HERE / "released.jsonl", "a") as file:
        for command in PINNED:
            if command not in pins:
                print(json.dumps([command, output_of(kerntap, command)], separators=(",", ":")), file=file)


def check(kerntap):
    lines = (HERE / "corrections.txt").read_text().splitlines()
    corrections = [line for line in lines if line and not line.startswith("#")]
    unused, failures = set(corrections), 0
    pins = read_pins()
    assert set(pins) == set(PINNED), "released.jsonl and PINNED list different commands"
    for command, released in pins.items():
        for path, old, new in differences(released, output_of(kerntap, command)):
            matches = {pattern for pattern in corrections if fnmatch.fnmatchcase(f"{command} {path}", pattern)}
            unused -= matches
            if not matches and not re.match(r"/(warnings|findings)/", path):
                failures += 1
                print(f"{command} {path}: was {old!r}, is {new!r}"[:400])
    for pattern in unused:
        print(f"corrections.txt lists something that has not changed: {pattern}")
    return bool(failures or unused)


def compare(old_kerntap, new_kerntap, *recordings):
    count = 0
    for recording in (Path(name).resolve() for name in recordings):
        commands = [f"report {recording} --by {view} --format {kind}" + " --top 500" * (view == "launch")
                    for view in VIEWS for kind in ("table", "csv", "json")]
        commands += [f"export {recording} --format {kind}" for kind in ("sqlite", "perfetto", "pprof", "folded")]
        for command in commands:
            old, new = (output_of(kerntap, command, True) for kerntap in (old_kerntap, new_kerntap))
            if isinstance(old, str) and isinstance(new, str):
                found = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm=""))[2:]
            else:
                found = [f"{path}: was {was!r}, is {now!r}"[:300] for path, was, now in differences(old, new)]
            count += bool(found)
            if found:
                print(f"{command}: {len(found)} lines", *found[:6], sep="\n    ")
    return bool(count)


if __name__ == "__main__":
    action = {"check": check, "pin": pin, "compare": compare}[sys.argv[1]]
    sys.exit(action(*(str(Path(word).resolve()) for word in sys.argv[2:])))

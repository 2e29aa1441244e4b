"""Checks kerntap on a real NVIDIA GPU.

usage: check.py [NAME...]   with kerntap, ncu and the programs that `scripts/gpu-programs` builds on PATH.
Recordings and logs stay in the working folder. A name is the start of a check's; with none, all run.
$CUPTI_12_8 is a folder with CUPTI 12.8 and its libnvperf_host.so, by default Triton's.
$OTHER_CUPTI may list more folders, with colons between, whose releases must trace too.
"""
import contextlib
import csv
import glob
import itertools
import json
import os
import re
import shutil
import signal
import sqlite3
import statistics
import subprocess
import sys
import time
import traceback
from collections import defaultdict
from pathlib import Path

GIB = 1 << 30
DFMA = "smsp__sass_thread_inst_executed_op_dfma_pred_on.sum"
CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


def run(name, command, status=0, environment=None, timeout=60):
    """Output goes to a file, since a child that stays alive would hold a pipe open."""
    with open(f"{name}.log", "w+") as log:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=timeout,
                                env={**os.environ, **(environment or {})})
        log.seek(0)
        text = log.read()
    assert result.returncode == status, f"{name} exited with {result.returncode}: {text[-1500:]}"
    return text


def report(name, *options):
    return json.loads(subprocess.check_output(["kerntap", "report", f"{name}.ktap", "--format", "json", *options]))


def record(name, arguments, **options):
    text = run(name, ["kerntap", "record", "-f", "-o", f"{name}.ktap", *arguments.split()], **options)
    return {**report(name), "log": text}


def python(script):
    return f"{sys.executable} {shutil.which(script, os.F_OK)}"


def named(items, start):
    return next(item for item in items if item["name"].startswith(start))


def launches(result):
    return {kernel["name"]: kernel["launches"] for kernel in result["kernels"]}


def value(result, kernel, metric):
    return named(result["kernels"], kernel)["metrics"][metric]["value"]


def equal(actual, expected):
    assert actual == expected, f"{actual} is not {expected}"


def near(actual, expected, fraction):
    assert abs(actual - expected) <= fraction * expected, f"{actual} is not within {fraction:.0%} of {expected}"


def whole(result):
    assert result["complete"] and not result["totals"]["untimed_launches"], (result["warnings"], result["losses"])
    return result


def ncu(metrics, program):
    """The mean of each metric for each kernel."""
    options = "--clock-control none --cache-control none --csv --print-units base".split()
    text = run(f"ncu-{program.split()[0]}", ["ncu", *options, "--metrics", ",".join(metrics), *program.split()])
    values = defaultdict(list)
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        values[row["Kernel Name"].split("(")[0], row["Metric Name"]].append(float(row["Metric Value"].replace(",", "")))
    return {key: sum(items) / len(items) for key, items in values.items()}


def cupti_12_8():
    tritons = f"{sys.prefix}/lib/*/site-packages/triton/backends/nvidia/lib/cupti"
    return os.environ.get("CUPTI_12_8") or glob.glob(tritons)[0]


def record_and_watch(name, arguments, environment=None):
    """Also gives the files of CUPTI and nvperf that the sampler had mapped."""
    command, files = ["timeout", "60", "kerntap", "record", "-f", "-o", f"{name}.ktap", *arguments.split()], set()
    with open(f"{name}.log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log,
                                                           env={**os.environ, **(environment or {})}) as process:
        while process.poll() is None:
            for folder in glob.glob("/proc/[0-9]*"):
                with contextlib.suppress(OSError), open(f"{folder}/comm") as title, open(f"{folder}/maps") as maps:
                    # The sampler's own children, which try each copy of CUPTI, have one thread.
                    if title.read() == "kerntap-sampler\n" and len(os.listdir(f"{folder}/task")) > 1 and \
                            os.readlink(f"{folder}/cwd") == os.getcwd():
                        files.update(re.findall(r"/\S*/lib(?:cupti|nvperf_host)\.so\S*", maps.read()))
            time.sleep(0.1)
    equal(process.returncode, 0)
    return whole(report(name)), sorted(files)


def assert_own_nvperf(files):
    equal([os.path.basename(file).split(".")[0] for file in files], ["libcupti", "libnvperf_host"])
    equal(*map(os.path.dirname, files))


def shares_of_true_traffic(result):
    """The cache keeps some of the copy's writes until the following kernels, so a whole round's are added up."""
    written = sum(kernel["metrics"].get("dram_write_bytes", {}).get("value", 0) for kernel in result["kernels"])
    shares = [value(result, "read_gib", "dram_read_bytes") / GIB,
              value(result, "copy_half", "dram_read_bytes") * 2 / GIB, written * 2 / GIB]
    assert all(abs(share - 1) <= 0.05 for share in shares), shares
    return [round(share, 4) for share in shares]


def memory_growth(result):
    readings = [tuple(map(int, pair)) for pair in re.findall(r"^memory (\d+) (\d+)", result["log"], re.M)]
    return [(last - first) / 1e6 for first, last in zip(readings[0], readings[-1])]


@check
def trace_every_way_to_launch():
    result = whole(record("kinds", "scenarios kinds"))
    equal(launches(result), dict(first=1, second=1, by_driver=1, by_ex=1, cooperative=1, per_thread=1, in_graph=5))
    equal(result["totals"]["copies"], 2)
    equal(launches(whole(record("contexts", "scenarios contexts"))), dict(first=26, second=26))
    equal(launches(whole(record("children", "scenarios children"))), dict(first=1, second=1, uneven=1))


@check
def releases_trace():
    releases = []
    for folder in cupti_12_8(), *filter(None, os.environ.get("OTHER_CUPTI", "").split(":")):
        result = whole(record(f"release{len(releases)}", "--counters off scenarios kinds",
                              environment={"KERNTAP_CUPTI": folder}))
        equal(launches(result), dict(first=1, second=1, by_driver=1, by_ex=1, cooperative=1, per_thread=1, in_graph=5))
        releases.append(result["settings"]["cupti_version"])
    return f"with {releases}"


@check
def release_12_8_samples_dram_with_its_own_nvperf():
    result, files = record_and_watch("own-12.8", "known_counts 200", {"KERNTAP_CUPTI": cupti_12_8()})
    equal(result["settings"]["sampler_cupti_release"], "12.8")
    assert_own_nvperf(files)
    assert "throughput" in result["metric_info"]["dram_read_bytes"]["source"]
    assert any("l2_bytes is left out" in warning for warning in result["warnings"]), result["warnings"]
    return f"of the true bytes: {shares_of_true_traffic(result)}, with {files}"


@check
def release_12_8_counts_exactly():
    result = whole(record("exact-12.8", "--counters exact known_counts 10",
                          environment={"KERNTAP_CUPTI": cupti_12_8()}))
    return f"of the true bytes: {shares_of_true_traffic(result)}"


@check
def release_of_the_sampler_is_the_best():
    result, files = record_and_watch("best", f"env LD_PRELOAD={cupti_12_8()}/libcupti.so.12 known_counts 200")
    equal(result["settings"]["cupti_version"], "12.8")
    assert result["settings"]["sampler_cupti_release"] != "12.8" and "l2_bytes" in result["metric_info"]
    assert_own_nvperf(files)
    return f"of the true bytes: {shares_of_true_traffic(result)}, with {files}"


@check
def local_bytes():
    for mode in "off", "exact":
        log = whole(record(f"spill-{mode}", f"--counters {mode} scenarios spill"))["log"]
        told = {f"void spills<{words}>(int)": int(size) for words, size in re.findall(r"^local (\d+) (\d+)", log, re.M)}
        assert len(told) == 2 and min(told.values()) >= 400, told
        run("export", f"kerntap export spill-{mode}.ktap --format sqlite -o spill-{mode}.db".split())
        rows = sqlite3.connect(f"spill-{mode}.db").execute(
            "SELECT name, local_bytes FROM shapes JOIN kernels ON kernels.id = kernel_id")
        equal(dict(rows), {**told, "first": 0})
    return str(told)


@check
def launch_metrics_match_ncu():
    listed = json.loads(subprocess.check_output("kerntap metrics launch__ device__ sm__maximum --format json".split()))
    names = [metric["name"] for metric in listed["metrics"] if metric["kind"] == "launch"]
    pasted = [*names, "gpu__time_duration.sum", "dram__bytes_read.sum", "launch__func_cache_config"]
    programs = {"known_counts 4": ["read_gib", "dfma_chain"], "scenarios spill": ["void spills<100>", "first"]}
    ours = {program: whole(record(f"pasted-{program.split()[0]}", f"--metrics {','.join(pasted)} {program}"))
            for program in programs}
    theirs = {key: number for program in programs for key, number in ncu(pasted[:-1], program).items()}
    pairs = {(kernel, name): (value(ours[program], kernel, name), theirs[kernel, name])
             for program, kernels in programs.items() for kernel in kernels for name in names}
    wrong = {key: pair for key, pair in pairs.items() if abs(pair[0] - pair[1]) > 0.0051}  # ncu prints two decimals
    assert len(names) > 30 and not wrong, wrong
    duration = "read_gib", "gpu__time_duration.sum"
    near(value(ours["known_counts 4"], *duration), theirs[duration], 0.1)
    assert all("launch__func_cache_config" in " ".join(result["warnings"]) for result in ours.values())
    return f"{len(names)} names"


@check
def trace_a_million_launches():
    sizes = []
    for name, arguments in ("storm", ""), ("graph_storm", "graph"):
        equal(launches(whole(record(name, f"launch_storm 1000000 {arguments}"))), {"empty()": 1000001})
        sizes.append(sum(map(os.path.getsize, glob.glob(f"{name}.ktap/*.ktj"))) / 1000001)
        assert sizes[-1] <= 12
    return f"bytes a launch: {sizes}"


@check
def killed_and_hung():
    result = record("killed", "scenarios killed", status=-signal.SIGKILL)
    assert result["cut_short"] and launches(result)["first"] >= 700
    kept = launches(result)["first"]
    result = record("hang", "scenarios hang", status=-signal.SIGKILL)
    equal(launches(result), dict(first=2000))
    equal([launch["name"] for launch in result["unfinished"]], ["hung"])
    return f"{kept} of 1500 launches, a millisecond apart, were kept"


@check
def sampled_known_counts():
    """Up to a cache's worth of the copy's writes reach DRAM in the next kernel, so they are held to an exact count."""
    result = whole(record("known-counts", "known_counts 50"))
    written = value(record("known-exactly", "--counters exact known_counts 10"), "copy_half", "dram_write_bytes")
    near(written, GIB / 2, 0.1)
    shares = [value(result, "read_gib", "dram_read_bytes") / GIB,
              value(result, "copy_half", "dram_read_bytes") * 2 / GIB,
              value(result, "copy_half", "dram_write_bytes") / written]
    for share in shares:
        near(share, 1, 0.05)
    equal([named(result["kernels"], name)["limit"] for name in ("read_gib", "copy_half", "dfma")],
          ["dram", "dram", "fp64"])
    assert not any("Another program" in warning for warning in result["warnings"])
    return f"of the true bytes: {shares}"


@check
def sampled_at_short_intervals():
    shares = []
    for interval in "10us", "50us", "120us", "150us":
        result = whole(record(f"every-{interval}", f"--interval {interval} known_counts 1500"))
        near(value(result, "read_gib", "dram_read_bytes"), GIB, 0.05)
        shares.append(result["devices"][0]["samples"]["share_of_launch_time"])
    return f"shares of the time sampled: {shares}"


@check
def sampled_beside_another_recording():
    command = "kerntap record -f -o first.ktap known_counts 2500".split()
    with open("first.log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log) as first:
        time.sleep(1)
        second = whole(record("second", "known_counts 500"))
    equal(first.returncode, 0)
    assert any("another kerntap" in warning for warning in second["warnings"]), second["warnings"]
    assert any("Another program" in warning for warning in whole(report("first"))["warnings"])


@check
def exact_matches_ncu():
    """The bytes are compared in a run of one pass, since replay changes what the cache holds."""
    metrics = count, read, written = "sm__inst_executed.sum", "dram__bytes_read.sum", "dram__bytes_write.sum"
    theirs, ratios = ncu(metrics, "known_counts 4"), []
    for mode in "exact", "replay":
        options = f"--counters {mode} --per-site all --metrics {','.join(metrics)}"
        one_pass = whole(record(f"{mode}-one-pass", f"{options} known_counts 4"))
        two_passes = whole(record(f"known-counts-{mode}", f"{options},{DFMA} known_counts 4"))
        for kernel in "read_gib", "copy_half", "dfma_chain", "add_in_place":
            for result in one_pass, two_passes:
                equal(value(result, kernel, count), theirs[kernel, count])
                equal(named(result["kernels"], kernel)["launches"], 4)
        equal(value(two_passes, "dfma_chain", DFMA), 1107296256)
        for key in ("read_gib", read), ("copy_half", read), ("copy_half", written):
            ratios.append(round(value(one_pass, *key) / theirs[key], 4))
    assert all(abs(ratio - 1) <= 0.02 for ratio in ratios), ratios
    return f"DRAM bytes against ncu's: {ratios}"


@check
def exact_default_set():
    result = whole(record("exact-default", "--counters exact known_counts 20"))
    equal([named(result["kernels"], name)["limit"] for name in ("read_gib", "copy_half", "dfma")],
          ["dram", "dram", "fp64"])
    equal(set(launches(result).values()), {20})


@check
def exact_rotation_agrees_with_replay():
    rotated = record("rotated", "--set full -k dfma -k read_gib known_counts 30")
    replayed = record("replayed", "--set full --counters replay --per-site 1 known_counts 2")
    for kernel in "dfma_chain", "read_gib":
        equal(*(set(named(result["kernels"], kernel)["metrics"]) for result in (rotated, replayed)))
        for metric in "instructions", "flop_fp64", "flop_fp32", "sm__inst_executed_pipe_lsu.sum":
            equal(value(rotated, kernel, metric), value(replayed, kernel, metric))
        near(value(rotated, kernel, "stall_selected"), value(replayed, kernel, "stall_selected"), 0.01)
    equal(value(rotated, "dfma_chain", "flop_fp64"), 2 * 1107296256)


@check
def exact_metric_of_many_passes():
    """The metric is a share of the elapsed cycles. Those differ, since replay clears the cache of earlier writes."""
    metric = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
    results = [record(f"deep-{mode}", f"--counters {mode} --metrics {metric},sm_elapsed_cycles known_counts {rounds}")
               for mode, rounds in (("exact", 60), ("replay", 2))]
    for kernel in "dfma_chain", "read_gib":
        near(*(value(result, kernel, metric) * value(result, kernel, "sm_elapsed_cycles") for result in results), 0.03)


@check
def exact_leaves_graphs_to_replay():
    result = whole(record("exact-kinds", "--counters exact scenarios kinds"))
    equal({kernel["name"] for kernel in result["kernels"] if not kernel["metrics"]}, {"in_graph"})
    assert "replay" in " ".join(result["warnings"])
    result = whole(record("branches", f"--counters replay --metrics {DFMA},instructions scenarios branches"))
    equal(result["totals"]["copies"], 0)
    for blocks, kernel in enumerate(["first", "second", "third", "by_ex", "in_graph", "by_driver"], 1):
        equal((launches(result)[kernel], value(result, kernel, DFMA)), (6, 3200 * blocks))
    assert max(kernel["max_ns"] for kernel in result["kernels"]) < 50000


@check
def replay_spares_graphs_with_clusters():
    result = record("clusters", f"--counters replay -k nvjet -k softmax {python('torch_graphs.py')}")
    assert "block clusters" in " ".join(result["warnings"])
    equal(named(result["kernels"], "void (anonymous namespace)::softmax")["metrics"]["instructions"]["method"],
          "replay")


@check
def replay_follows_changed_nodes():
    result = whole(record("edits", f"--counters replay --metrics {DFMA} scenarios edits"))
    equal(value(result, "first", DFMA), 32 * 200)
    equal(named(result["kernels"], "ncclLike")["metrics"], {})
    assert "A graph is not measured" in " ".join(result["warnings"])


@check
def exact_events():
    theirs = ncu([f"sm__inst_executed.{part}" for part in ("sum", "min", "max")], "scenarios uneven")
    record("events", "--events inst_executed scenarios uneven")
    event = report("events", "--by", "launch")["launches"][0]["events"]["inst_executed"]
    equal([event["total"], event["min"], event["max"]],
          [theirs["uneven", f"sm__inst_executed.{part}"] for part in ("sum", "min", "max")])
    return str(event)


@check
def exact_with_no_launcher():
    prefix = os.path.dirname(os.path.realpath(shutil.which("kerntap")))
    collector = next(path for path in (f"{prefix}/libkerntap-cuda.so", f"{prefix}/../lib/kerntap/libkerntap-cuda.so")
                     if os.path.exists(path))
    for variable in "CUDA_INJECTION64_PATH", "LD_PRELOAD":
        shutil.rmtree(f"{variable}.ktap", ignore_errors=True)
        text = run(variable, ["scenarios", "contexts"],
                   environment={variable: collector, "KERNTAP_OUTPUT": f"{variable}.ktap"})
        equal(sorted(map(int, re.findall(r"batch \d+: (\d+) kernels", text))), [6, 6, 10, 10, 10, 10])
        result = whole(report(variable))
        equal(launches(result), dict(first=26, second=26))
        metric = DFMA.replace(".sum", ".avg")
        equal(value(result, "second", metric), 2 * value(result, "first", metric))


@check
def ranges_of_graphs():
    whole(record("graphs", "scenarios graphs"))
    ranges = {item["name"]: item["launches"] for item in report("graphs", "--by", "range")["ranges"]}
    equal(ranges, dict(one=107, two=107, three=100, updated=7))
    growth = memory_growth(whole(record("churn", "--counters off scenarios churn")))
    assert max(growth) < 8, growth
    return f"MB more on host and GPU after 30,000 more graphs: {growth}"


@check
def windows_around_graphs():
    result = whole(record("windows", "--capture-range cudaProfilerApi scenarios windows"))
    equal(launches(result), dict(first=10000, second=10000, third=10000))
    assert max(kernel["max_ns"] for kernel in result["kernels"]) < 1000000
    assert max(memory_growth(result)) < 4, memory_growth(result)
    return f"MB more on host and GPU after 70 more windows: {memory_growth(result)}"


@check
def windows_by_the_clock():
    everything = launches(whole(record("unlimited", "known_counts 50")))
    equal(launches(whole(record("long-window", "--duration 1h known_counts 50"))), everything)
    equal(launches(record("no-window", "--delay 1h known_counts 50")), {})
    result = whole(record("duty-graphs", "--duty 50% scenarios windows"))
    assert result["windows"]["duty"] and 0 < launches(result)["first"], result["windows"]
    assert max(kernel["max_ns"] for kernel in result["kernels"]) < 1000000
    whole(record("pc-window", "--pc-sampling --duration 1h known_counts 50"))
    hottest_line("pc-window", "dfma_chain", "known_counts.cu", "fma(x, a, b)")


def record_job(kind, options, seconds):
    """One of soak.py's jobs. Also gives the number of kernels that it counted itself."""
    name = f"{kind}-{options.split()[0].lstrip('-')}"
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{name}.stop")
    with subprocess.Popen(["sh", "-c", f"sleep {seconds}; touch {name}.stop"]):
        result = whole(record(name, f"{options} soak_job {kind} {name}", timeout=seconds + 10))
    return result, int(re.findall(r"(\d+) kernels, all right", result["log"])[0])


@check
def windows_see_into_graphs():
    equal(launches(whole(record("nested", "--duration 1h scenarios nested"))), dict(in_graph=6))
    result, count = record_job("conditional", "--duration 1h", 2.5)
    assert count > 0
    equal(result["totals"]["launches"], count)


def hottest_line(recording, kernel, file, text):
    command = f"kerntap annotate {recording}.ktap -k {kernel} --format json"
    counts = defaultdict(int)
    for instruction in json.loads(subprocess.check_output(command.split()))["kernels"][0]["instructions"]:
        counts[instruction.get("line")] += instruction["count"]
    with open(shutil.which(file, os.F_OK)) as source:
        line = next(number for number, code in enumerate(source, 1) if text in code)
    assert counts[line] > 0.5 * sum(counts.values()), counts


@check
def pc_sampling():
    whole(record("known-counts-pc", "--pc-sampling known_counts 50"))
    hottest_line("known-counts-pc", "read_gib", "known_counts.cu", "sum += in[i]")
    hottest_line("known-counts-pc", "dfma_chain", "known_counts.cu", "fma(x, a, b)")


@check
def pc_samples_in_a_called_function():
    whole(record("calls", "--pc-sampling scenarios calls"))
    hottest_line("calls", "caller", "scenarios.cu", "fma(x, 0.25, 2.0)")


@check
def training():
    sys.path.append(os.path.join(os.path.dirname(__file__), "../../bench/gpu"))
    import accuracy

    program, seconds = f"{python('gpt_train.py')} 50 16", []
    for step in (lambda: run("gpt-bare", program.split()), lambda: record("gpt-exact", f"--counters exact {program}")):
        start = time.monotonic()
        result = step()
        seconds.append(time.monotonic() - start)
    assert all(kernel["metrics"] for kernel in result["kernels"]) and seconds[1] <= 3 * seconds[0], seconds
    run("gpt", ["kerntap", "record", "-f", "-o", "gpt.ktap", "--launch-stacks", "sh", "-c", f"{program}; touch ended"])
    summary_seconds = os.path.getmtime("gpt.log") - os.path.getmtime("ended")
    ranges = [item for item in report("gpt", "--by", "range")["ranges"] if not item["depth"]]
    equal({item["name"] for item in ranges}, {"forward", "backward", "optimizer"})
    share = sum(item["time_share"] for item in ranges)
    assert share >= 0.98 and summary_seconds <= 2, (share, summary_seconds)
    assert all(kernel["lines"][0]["file"].endswith("gpt_train.py") for kernel in whole(report("gpt"))["kernels"])
    scores = accuracy.compare("gpt.ktap", "gpt-exact.ktap")
    assert max(score["error"] for score in scores.values()) <= 0.03, scores
    figures = f"bare and exact {seconds} s; ranges {share:.2%}; summary {summary_seconds:.2f} s"
    return f"{figures}; {accuracy.describe(scores)}"


@check
def beside_torch_profiler():
    result = whole(record("rival", f"{python('gpt_train.py')} 3 1 kineto"))
    assert "profiler of its own" in " ".join(result["warnings"]) and result["totals"]["launches"] > 4000, result["log"]


@check
def gate():
    for index in range(11):
        record(f"gate{index}", "scenarios steady")
    for index in range(10):
        run("gate", f"kerntap diff gate{index}.ktap gate{index + 1}.ktap --fail-over 5%".split())
    record("gate-slower", "scenarios steady", environment={"SLOWER": "10"})
    result = json.loads(run("gate", "kerntap diff gate0.ktap gate-slower.ktap --fail-over 5% --format json".split(), 1))
    equal(result["kernels"][0]["name"], "second")


@check
def ranks():
    script = shutil.which("ranks.py", os.F_OK)
    result = record("torchrun", f"{sys.executable} -m torch.distributed.run --nproc-per-node 2 {script}")
    equal((len(result["job"]["ranks"]), result["job"]["straggler"]["rank"]), (2, "1"))


@check
def top_agrees_with_a_recording_and_gives_way():
    with open("top.jsonl", "w") as out, subprocess.Popen("kerntap top --format json --interval 500ms".split(),
                                                         stdout=out) as top:
        try:
            while top.poll() is None and not os.path.getsize("top.jsonl"):
                time.sleep(0.1)
            run("mixture", ["scenarios", "mixture"])
            bare_end_ns = time.time_ns()
            result = whole(record("mixture", "--cpu off scenarios mixture"))
            time.sleep(1.5)
        finally:
            top.terminate()
    with open("top.jsonl") as out:
        lines = [json.loads(line) for line in out]
    states = [state for state, _ in itertools.groupby(line["gpus"][0]["counters"] for line in lines)]
    equal(states, ["sampling", "giving way", "sampling"])
    bare = [line["gpus"][0] for line in lines if line["time_ns"] < bare_end_ns]
    loaded = [gpu for gpu in bare if gpu["dram_share"] > 0.01][1:-1]
    shown = {key: statistics.mean(gpu[key] for gpu in loaded) for key in loaded[0] if key.endswith(("share", "_s"))}

    def recorded(share_in):
        """A kernel's share while it runs, as a share of the 10 ms in which the load repeats."""
        return sum(share_in(kernel) * kernel["total_ns"] for kernel in result["kernels"]) / 300 / 10e6

    def sm_activity(kernel):
        cycles = kernel["mean_ns"] / 1e9 * result["devices"][0]["sm_clock_hz"]
        return kernel["metrics"]["sm_active_cycles"]["value"] / cycles

    truths = {"sm_active_share": recorded(sm_activity),
              "tensor_share": recorded(lambda k: k["share_of_peak"]["tensor"]["value"]),
              "dram_share": recorded(lambda k: k["share_of_peak"]["dram"]["value"])}
    pairs = {key: (round(100 * shown[key], 1), round(100 * truth, 1)) for key, truth in truths.items()}
    assert all(truth > 10 and abs(seen - truth) <= 3 for seen, truth in pairs.values()), pairs
    assert 2e9 <= shown["pcie_read_bytes_per_s"] <= 2.6e9, shown  # the counter includes the packets' headers
    return f"top and the recording: {pairs}, PCIe {shown['pcie_read_bytes_per_s'] / 1e9:.2f} GB/s"


@contextlib.contextmanager
def running_job(kind):
    """One of soak.py's jobs, started without kerntap. It gives the pid, and must end unharmed."""
    for ending in "ready", "stop":
        Path(f"{kind}.{ending}").unlink(missing_ok=True)
    with open(f"{kind}.log", "w") as log:
        job = subprocess.Popen(["soak_job", kind, kind], stdout=log, stderr=log)
    try:
        while job.poll() is None and not os.path.exists(f"{kind}.ready"):
            time.sleep(0.05)
        yield job.pid
        Path(f"{kind}.stop").touch()
        equal(job.wait(10), 0)
    finally:
        job.kill()


@check
def visits_enter_a_full_gpu_and_can_stay():
    with running_job("full") as pid:
        run("full-top", f"kerntap top -n 1 -p {pid}".split())
        for option, remark in ("", ""), ("--start-anyway", ""), ("--stay", "because --stay asked"):
            result = whole(record("full-visit", f"-p {pid} --duration 0.5 {option}"))
            assert result["totals"]["launches"] and remark in result["log"], result["log"]


@check
def visits_spare_a_persistent_kernel():
    with running_job("persistent") as pid:
        for command in "record -o refused.ktap --duration 1", "top -n 1":
            text = run("refused", f"kerntap {command} -p {pid}".split(), status=2, timeout=20)
            assert "a kernel has been running" in text, text


@check
def windows_spare_a_later_persistent_kernel():
    result, _ = record_job("late", "--capture-range cudaProfilerApi", 9)
    assert "Windows were skipped" in result["log"], result["log"]


@check
def windows_spare_a_persistent_kernel():
    """CUPTI must stay in it, or no second window could open. The checks of such kernels come last, since a failure
    would hold the GPU for two minutes."""
    result, _ = record_job("persistent", "--duty 10%", 10)
    assert result["windows"]["count"] > 1, result["windows"]


def main():
    failures = 0
    for function in CHECKS:
        if sys.argv[1:] and not function.__name__.startswith(tuple(sys.argv[1:])):
            continue
        start = time.monotonic()
        try:
            outcome = f"ok {function() or ''}"
        except Exception as error:
            failures += 1
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__)[1:]]
            outcome = f"FAILED at lines {lines}: {error!r}"
        print(f"{function.__name__} ({time.monotonic() - start:.0f} s): {outcome}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()

"""Compares a recording's sampled counters with exact ones of the same program. usage: accuracy.py SAMPLED EXACT

The error is the sum of the kernels' absolute errors over the sum of their exact totals, for the kernels whose values
are shown. Coverage is the share of those kernels whose interval holds the exact value, among the ones with at least
a thousandth of the total.
"""
import functools
import json
import math
import subprocess
import sys
from collections import defaultdict
from typing import Any

SCORED = {"DRAM bytes": ["dram_read_bytes", "dram_write_bytes"], "instructions": ["instructions"],
          "tensor cycles": ["tensor_active_cycles"], "FP64 cycles": ["fp64_active_cycles"]}
NEGLIGIBLE_TOTAL = 1e6


@functools.cache
def report(recording: str, *options: str) -> Any:
    return json.loads(subprocess.check_output(["kerntap", "report", recording, "--format", "json", *options]))


def exact_totals(sampled: str, exact: str, names: list[str]) -> dict[str, float]:
    """By kernel: each launch of the sampled run counts as the exact mean of its grid and block."""
    sums: dict[str, float] = defaultdict(float)
    counts: dict[str, int] = defaultdict(int)
    totals: dict[str, float] = defaultdict(float)
    for site in report(exact, "--by", "site")["sites"]:
        if all(name in site["metrics"] for name in names):
            sums[shape(site)] += site["launches"] * sum(site["metrics"][name]["value"] for name in names)
            counts[shape(site)] += site["launches"]
    for site in report(sampled, "--by", "site")["sites"]:
        totals[site["id"]] += site["launches"] * sums[shape(site)] / (counts[shape(site)] or math.nan)
    return {kernel: total for kernel, total in totals.items() if not math.isnan(total)}


def shape(site: Any) -> str:
    return f"{site['id']} {site['grid']} {site['block']}"


def compare(sampled: str, exact: str) -> dict[str, dict[str, float]]:
    kernels, scores = report(sampled)["kernels"], {}
    for label, names in SCORED.items():
        truths, total, shown = exact_totals(sampled, exact, names), 0.0, []
        for kernel in (kernel for kernel in kernels if kernel["id"] in truths):
            truth = truths[kernel["id"]]
            total += truth
            if all(name in kernel["metrics"] for name in names):
                shown.append([truth, *(kernel["launches"] * sum(kernel["metrics"][name][key] for name in names)
                                       for key in ("value", "low", "high"))])
        shown_total = sum(row[0] for row in shown)
        large = [low <= truth <= high for truth, _, low, high in shown if truth >= total / 1000]
        if shown_total >= NEGLIGIBLE_TOTAL and large:
            scores[label] = {"error": sum(abs(value - truth) for truth, value, _, _ in shown) / shown_total,
                             "shown": shown_total / total, "coverage": sum(large) / len(large), "kernels": len(large)}
    return scores


def describe(scores: dict[str, dict[str, float]]) -> str:
    return "; ".join(f"{label}: error {score['error']:.1%}, {score['shown']:.0%} shown, coverage "
                     f"{score['coverage']:.0%} of {score['kernels']}" for label, score in scores.items())


if __name__ == "__main__":
    print(describe(compare(*sys.argv[1:])))

"""One workload under one tool, which runs steps when it is told to, so that tools can take turns on a GPU.

usage: worker.py WORKLOAD SOCKET TOOL
It imports its libraries and connects. The first line that it gets makes it warm up. Each later line is a number of
steps, and is answered with the seconds that they took and the process's peak memory. Other lines are "run N", which
runs batches of N steps until the next line and answers that with their times; and "dim SECONDS LEVELS", which runs
single steps at each level of dimmer.c in random order, and answers with the times of each round.
"""
import contextlib
import ctypes
import importlib
import json
import os
import random
import resource
import runpy
import select
import socket
import sys
import time
from pathlib import Path
from typing import Any, Callable, Iterator

Step = Callable[[], Any]
WORKLOAD, ADDRESS, PEER = sys.argv[1:]
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
if PEER == "exact":
    os.environ["XLA_FLAGS"] = "--xla_gpu_enable_command_buffer="
torch = jax = importlib.import_module("jax" if WORKLOAD == "jax" else "torch")
if WORKLOAD in ("training", "launch-bound", "compiled"):
    importlib.import_module("torch._dynamo")


def gpt(batch: int) -> Step:
    sys.argv = ["gpt_train.py", "1", str(batch)]
    step: Step = runpy.run_path(str(Path(__file__).parent.parent / "workloads/gpt_train.py"))["step"]
    return step


def as_graph(step: Step) -> Step:
    """A graph with block clusters cannot be measured exactly, so the exact side launches its kernels one by one."""
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return step if PEER == "exact" else replay


def graph_replays() -> Step:
    """Inference of a small transformer, whose kernels take a few microseconds each."""
    layers = [torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True) for _ in range(12)]
    model = torch.nn.Sequential(*layers).cuda().bfloat16().eval().requires_grad_(False)
    tokens = torch.randn(4, 256, 1024, device="cuda", dtype=torch.bfloat16)
    return as_graph(lambda: model(tokens))


def decoding() -> Step:
    """One token for each of 16 requests in a language model, as a graph: small writes between large reads."""
    def tensor(*shape: int) -> Any:
        return torch.randn(shape, device="cuda", dtype=torch.bfloat16) / shape[-1] ** 0.5

    functions, tokens = torch.nn.functional, tensor(16, 2048)
    layers = [(tensor(6144, 2048), tensor(2048, 2048), tensor(16384, 2048), tensor(2048, 8192),
               tensor(2, 16, 16, 256, 128)) for _ in range(8)]

    def step() -> Any:
        hidden = tokens
        for attention_in, attention_out, up, down, cache in layers:
            heads = functions.linear(functions.rms_norm(hidden, [2048]), attention_in).view(16, 3, 16, 1, 128)
            cache[:, :, :, -1:] = heads[:, 1:].transpose(0, 1)
            attended = functions.scaled_dot_product_attention(heads[:, 0], cache[0], cache[1])
            hidden = hidden + functions.linear(attended.reshape(16, 2048), attention_out)
            gate, value = functions.linear(functions.rms_norm(hidden, [2048]), up).chunk(2, 1)
            hidden = hidden + functions.linear(functions.silu(gate) * value, down)
        return hidden
    return as_graph(step)


def compiled() -> Step:
    """Training of a residual block under torch.compile."""
    first, second = (torch.randn(shape, device="cuda", dtype=torch.bfloat16).div(64).requires_grad_()
                     for shape in [(2048, 8192), (8192, 2048)])
    batch = torch.randn(16384, 2048, device="cuda", dtype=torch.bfloat16)

    def loss() -> Any:
        hidden = torch.nn.functional.gelu(torch.nn.functional.layer_norm(batch, [2048]) @ first) @ second
        return (batch + hidden).float().logsumexp(1).mean()

    fused = torch.compile(loss)
    return lambda: fused().backward()


def jax_training() -> Step:
    """Training of a perceptron with eight layers."""
    keys = jax.random.split(jax.random.key(0), 9)
    batch = jax.random.normal(keys[8], (16384, 2048), "bfloat16")
    weights = [jax.random.normal(key, (2048, 2048), "bfloat16") / 45 for key in keys[:8]]

    def loss(matrices: list[Any], hidden: Any) -> Any:
        for matrix in matrices:
            hidden = jax.nn.standardize(hidden + jax.nn.gelu(hidden @ matrix))
        return jax.nn.logsumexp(hidden, axis=1).mean()

    update = jax.jit(lambda old, data: [w - 0.001 * g for w, g in zip(old, jax.grad(loss)(old, data))])

    def step() -> Any:
        weights[:] = update(weights, batch)
        return weights
    return step


def fp64_solver() -> Step:
    """Power iteration with a five-point stencil, and a dense product, in double precision. With a border other than
    zero the inside would fade into denormal numbers, and late steps would do more work than early ones."""
    field = torch.nn.functional.pad(torch.rand(4096, 4096, device="cuda", dtype=torch.float64), (1, 1, 1, 1))
    dense = torch.rand(2048, 2048, device="cuda", dtype=torch.float64)

    def step() -> Any:
        inner = 4 * field[1:-1, 1:-1] - field[:-2, 1:-1] - field[2:, 1:-1] - field[1:-1, :-2] - field[1:-1, 2:]
        field[1:-1, 1:-1] = inner / inner.norm()
        return (dense @ dense).sin()
    return step


WORKLOADS: dict[str, Callable[[], Step]] = {
    "training": lambda: gpt(16), "launch-bound": lambda: gpt(1), "graphs": graph_replays, "compiled": compiled,
    "jax": jax_training, "fp64": fp64_solver, "decoding": decoding}


def run_steps(step: Step, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        result = step()
    jax.block_until_ready(result) if WORKLOAD == "jax" else torch.cuda.synchronize()
    return time.perf_counter() - start


@contextlib.contextmanager
def peer_profiler() -> Iterator[None]:
    if PEER == "torch.profiler":
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            yield
        profiles[:] = [profile]
    elif PEER in ("ncu", "sampled", "exact"):
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuProfilerStart()
        yield
        driver.cuProfilerStop()
    else:
        yield


def make_room() -> None:
    """Several training processes do not fit one GPU, so each gives its memory back, and takes it again untimed."""
    if WORKLOAD == "training":
        torch.cuda.empty_cache()


def run_until_told(count: int) -> str:
    batches = []
    print(file=stream, flush=True)
    last = time.time()
    while not select.select([connection], [], [], 0)[0]:
        run_steps(workload, count)
        last, start = time.time(), last
        batches.append((last, last - start, count))
    stream.readline()
    return json.dumps(batches)


def run_dimmed(seconds: int, level_count: int) -> str:
    """The launching threads stay on two processors, which makes the steps more even."""
    dimmer = ctypes.CDLL(os.environ["KERNTAP_CUPTI"])
    processors = sorted(os.sched_getaffinity(0))[-2:]
    for thread in Path("/proc/self/task").iterdir():
        if int(thread.name) == os.getpid() or (thread / "comm").read_text().startswith("pt_autograd"):
            os.sched_setaffinity(int(thread.name), processors)
            dimmer.dimmer_add_timer(int(thread.name))
    rounds, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        times = [0.0] * level_count
        for level in random.sample(range(level_count), level_count):
            dimmer.dimmer_set(level)
            times[level] = run_steps(workload, 1)
        rounds.append(times)
    return json.dumps(rounds)


def obey(word: str, *details: str) -> str:
    if word == "run":
        return run_until_told(int(details[0]))
    if word == "dim":
        return run_dimmed(*map(int, details))
    run_steps(workload, 1)
    with peer_profiler():
        seconds = run_steps(workload, int(word))
    return describe(seconds)


def describe(seconds: float) -> str:
    make_room()
    return f"{seconds} {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}"


profiles: list[Any] = []
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(ADDRESS)
    stream = connection.makefile("rw")
    stream.readline()
    workload = WORKLOADS[WORKLOAD]()
    print(describe(run_steps(workload, 2)), file=stream, flush=True)
    while line := stream.readline():
        print(obey(*line.split()), file=stream, flush=True)
for last in profiles:
    last.export_chrome_trace(f"{ADDRESS}.json")

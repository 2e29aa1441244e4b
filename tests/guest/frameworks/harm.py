"""Does what could upset a follower of operators, and prints a digest of each result.

Its output and its stderr must be the same under any --operators. It runs on the simulated GPU and on a real one.
"""
import contextlib
import copy
import hashlib
import os
import pickle
import sys
import threading
import warnings
import weakref
from typing import Any

import gpu
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_map
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader


def data(*sizes: int) -> torch.Tensor:
    return torch.randn(*sizes, device=gpu.DEVICE)


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8)).to(gpu.DEVICE)


def gradients(model: nn.Module) -> Any:
    return [parameter.grad for parameter in model.parameters()]


def nested() -> Any:
    parts = [data(2, 8), data(3, 8)]
    return [network()(torch.nested.nested_tensor(parts, layout=layout)).unbind()
            for layout in (torch.strided, torch.jagged)]


def sparse() -> Any:
    eye = torch.eye(8, device=gpu.DEVICE)
    quantized = torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8)
    return eye.to_sparse() @ data(8, 2), eye.to_sparse_csr() @ data(8, 2), quantized.dequantize()


def without_data() -> Any:
    with FakeTensorMode():
        fake = torch.ones(3, 4).mm(torch.ones(4, 5))
    graph = make_fx(lambda x: torch.cat([x, x]).sin().view(-1), tracing_mode="symbolic")(torch.ones(3, 4))
    return network().to("meta")(torch.ones(2, 8, device="meta")).shape, fake.shape, graph.code


class Watched(torch.Tensor):
    """Answers in Python, and lists all that it is asked."""

    asked: list[str] = []
    inner: torch.Tensor

    @staticmethod
    def __new__(cls, inner: torch.Tensor) -> Any:
        tensor = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=inner.device,
                                                     dispatch_sizes_strides_policy="sizes")
        tensor.inner = inner
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        cls.asked.append(str(function))
        return function(*tree_map(lambda x: x.inner if isinstance(x, Watched) else x, args), **kwargs or {})


def subclassed() -> Any:
    return Watched(data(3, 3)).sin(), torch.cat([Watched(data(2)), data(2)]), Watched.asked


def transformed() -> Any:
    return torch.func.vmap(torch.func.grad(lambda x: (x.sin() * x).sum()))(data(4, 8))


def checkpointed() -> Any:
    model = network()
    for is_reentrant in (False, True):
        checkpoint(model, data(4, 8).requires_grad_(), use_reentrant=is_reentrant).sum().backward()
    return gradients(model)


def forked() -> Any:
    if "libtsan" in os.environ.get("LD_PRELOAD", ""):
        return None  # ThreadSanitizer ends a child that starts a thread, when its parent had several.
    return list(DataLoader(torch.arange(8.0), batch_size=4, num_workers=1, multiprocessing_context="fork"))


def threaded() -> Any:
    jobs = [(network(), data(4, 8)) for _ in range(4)]

    def work(model: nn.Module, x: torch.Tensor) -> None:
        gpu.attach()
        for _ in range(10):
            nn.Tanh()(model(x)).sum().backward()

    threads = [threading.Thread(target=work, args=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return [gradients(model) for model, _ in jobs]


def failing() -> Any:
    messages = []
    x = data(2, 8).requires_grad_()
    x.register_hook(lambda gradient: 1 / 0)
    for action in (lambda: network()(data(2, 7)), lambda: network()(x).sum().backward()):
        try:
            action()
        except (RuntimeError, ZeroDivisionError) as error:
            messages.append(str(error))
    return messages


def deep() -> Any:
    """Goes past the limits on operators inside operators, on frames, and on arguments."""
    model = network()
    for _ in range(180):
        model = nn.Sequential(model)
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(torch._C._profiler._RecordFunctionFast("x" * 1000))
        result = data(2).sin()
    return result, model(data(1, 8)), torch.cat([data(*[1] * 60)] * 9).flatten()


def unheld() -> Any:
    """A module that has been named must still be copied, saved and freed as before."""
    model = network()
    model(data(1, 8))
    names = sorted(vars(pickle.loads(pickle.dumps(copy.deepcopy(model)))))
    reference = weakref.ref(model)
    del model
    return names, reference()


def profiled() -> Any:
    model = network()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
        model(data(2, 8)).sum().backward()
    return sorted((event.key, event.count, str(event.input_shapes))
                  for event in profile.key_averages(group_by_input_shape=True) if event.key.startswith("aten::"))


def compiled() -> Any:
    counters.clear()
    backend = CompileCounterWithBackend("inductor" if gpu.IS_REAL else "aot_eager")
    model = torch.compile(network(), backend=backend)
    for rows in (2, 2, 3, 4, 5):
        model(data(rows, 8)).sum().backward()
    return gradients(model), backend.frame_count, dict(counters["graph_break"])


warnings.simplefilter("ignore")
torch.set_printoptions(precision=10, threshold=sys.maxsize)
gpu.attach()
data(1)
for case in (nested, sparse, without_data, subclassed, transformed, checkpointed, forked, threaded, failing, deep,
             unheld, profiled, compiled):
    torch.manual_seed(0)
    print(case.__name__, hashlib.sha256(repr(case()).encode()).hexdigest()[:16], flush=True)
gpu.synchronize()

"""A job for soak.py, which checks the result of every step. usage: soak_job.py KIND NAME

It makes the file NAME.ready after its first steps, and ends when NAME.stop exists. Under torchrun it is one rank.
"""
import os
import sys
import time

KIND, NAME = sys.argv[1:]
RANK = int(os.environ.get("RANK", 0))
os.environ.update(NCCL_HOSTID=f"h{RANK}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1",
                  XLA_PYTHON_CLIENT_PREALLOCATE="false", TORCHINDUCTOR_COMPILE_THREADS="1")
if KIND == "jax":
    import jax
else:
    import torch
    torch.manual_seed(0)
    torch.set_default_device("cuda")
    net = torch.nn.Sequential(*[part for _ in range(10) for part in (torch.nn.Linear(256, 256), torch.nn.GELU())])
    batch = torch.randn(64, 256)


def training(model=None):
    def step():
        net.zero_grad()
        (model or net)(batch).sum().backward()
        return net[-2].weight.grad.sum().item()
    return step


def graph(pause_s=0.0):
    with torch.no_grad():
        net(batch)
        captured = torch.cuda.CUDAGraph()
        with torch.cuda.graph(captured):
            hidden = batch
            for part in net:
                hidden = part(hidden)
                time.sleep(pause_s)
            result = hidden.sum()
    return lambda: (result.zero_(), captured.replay(), result.item())[2]


def capturing():
    """It spends about half of its time inside a capture."""
    def step():
        replay = graph(0.001)
        return {replay() for _ in range(5)}
    return step


def jax_step():
    """It compares its results on the GPU, since another thread would fetch each one, and CUPTI would then stay."""
    weights = jax.random.normal(jax.random.key(0), (8, 256, 256)) / 16

    def loss(matrices):
        hidden = matrices[0]
        for matrix in matrices:
            hidden = jax.nn.gelu(hidden @ matrix)
        return hidden.sum()
    gradient = jax.jit(lambda matrices: jax.grad(loss)(matrices).sum())
    right = gradient(weights)
    was_wrong.append(right != right)

    def step():
        was_wrong[0] = (was_wrong[0] | (gradient(weights) != right)).block_until_ready()
    return step


def ranks():
    torch.distributed.init_process_group("nccl")
    return training(torch.nn.parallel.DistributedDataParallel(net))


def must_stop():
    wish = os.path.exists(f"{NAME}.stop")
    if KIND != "nccl":
        return wish
    votes = torch.tensor([int(wish)])
    torch.distributed.all_reduce(votes)
    return votes.item()


was_wrong = []
step = {"eager": training, "graph": graph, "capturing": capturing, "compiled": lambda: training(torch.compile(net)),
        "jax": jax_step, "nccl": ranks}[KIND]()
step()
truth, count = step(), 0
open(f"{NAME}.ready", "w").close()
while not must_stop():
    assert step() == truth, "wrong result"
    count += 1
assert not any(was_wrong), "wrong result"
if KIND == "nccl":
    torch.distributed.destroy_process_group()
if KIND == "eager":
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        step()
    assert any(event.device_time_total for event in profile.key_averages()), "torch.profiler sees no kernel"
print(f"{count} steps, all right")

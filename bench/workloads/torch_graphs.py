"""Captures and replays two graphs: a matrix product, for which cuBLAS uses block clusters on Hopper, and a softmax."""
import torch

square = torch.randn(1024, 1024, device="cuda", dtype=torch.bfloat16)
for operation in (lambda: square @ square, lambda: square.softmax(1)):
    expected = operation()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = operation()
    graph.replay()
    assert torch.equal(result, expected)

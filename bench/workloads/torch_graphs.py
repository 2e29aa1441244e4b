"""Captures and replays two graphs: a matrix product, for which cuBLAS uses block clusters on Hopper, and a softmax."""
import torch

square = torch.randn(1024, 1024, device="cuda", dtype=torch.bfloat16)
for operation in (square.matmul, torch.nn.Softmax(1)):
    expected = operation(square)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = operation(square)
    graph.replay()
    assert torch.equal(result, expected)

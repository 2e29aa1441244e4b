"""Runs a softmax written in Triton, and a matrix product with a known number of FLOP."""
import torch
import triton
import triton.language as tl

ROWS, COLUMNS = 16384, 4096


@triton.jit  # type: ignore[misc]
def softmax_rows(source: tl.tensor, target: tl.tensor, width: tl.constexpr) -> None:
    offsets = tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(source + offsets)
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(target + offsets, powers / tl.sum(powers, axis=0))


values = torch.randn(ROWS, COLUMNS, device="cuda")
result = torch.empty_like(values)
square = torch.randn(COLUMNS, COLUMNS, device="cuda", dtype=torch.bfloat16)
for _ in range(100):
    softmax_rows[(ROWS,)](values, result, COLUMNS)
    square @ square
print("largest error", (result - values.softmax(1)).abs().max().item())

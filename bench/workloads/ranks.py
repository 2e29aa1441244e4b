"""For torchrun: every rank multiplies matrices on the first GPU and meets the others. Rank 1 dawdles in each step."""
import time

import torch
import torch.distributed as distributed

distributed.init_process_group("gloo")
square = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
for _ in range(100):
    distributed.barrier()
    time.sleep(0.005 * (distributed.get_rank() == 1))
    (square @ square).sum().item()
distributed.destroy_process_group()

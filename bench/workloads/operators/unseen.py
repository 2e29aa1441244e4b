"""Trains a library's model that was not in view when the inference of operators was written.

usage: kerntap record --counters off --operators auto|all -o NAME-MODE.ktap python unseen.py vit|t5
"""
import sys
from typing import Any

import torch

is_vit = sys.argv[1] == "vit"
if is_vit:
    import timm
else:
    from transformers import T5Config, T5ForConditionalGeneration

with torch.device("cuda"):
    if is_vit:
        model = timm.create_model("vit_small_patch16_224")
        x, y = torch.randn(128, 3, 224, 224), torch.randint(1000, (128,))
    else:
        model = T5ForConditionalGeneration(T5Config(decoder_start_token_id=0))
        x, y = torch.randint(32000, (32, 512)), torch.randint(32000, (32, 128))


def loss_of() -> Any:
    return torch.nn.functional.cross_entropy(model(x), y) if is_vit else model(input_ids=x, labels=y).loss


optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
for step in range(25):
    with torch.autocast("cuda", torch.bfloat16):
        loss = loss_of()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    if step % 5 == 0:
        print(step, loss.item())
torch.cuda.synchronize()

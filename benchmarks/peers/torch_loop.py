"""The PyTorch peers' loop: AdamW and clipping, as hubtune's defaults have them."""

import time

import torch

BATCH = 32


def examples_per_second(model, batches, loss_of):
    """Without the first step, as for hubtune."""
    optimizer = torch.optim.AdamW(model.parameters(), 6e-5, fused=True)
    model.train()
    times = []
    for batch in batches:
        optimizer.zero_grad()
        loss_of(batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        times.append(time.perf_counter())
    return BATCH * (len(times) - 1) / (times[-1] - times[0])

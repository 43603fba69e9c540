"""Matches a drafter's distribution to the target's. Both sample with one noise, so the closer, the more drafts pass."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch

from . import DistilError
from .heads import Head, ahead
from .muon import Muon
from .rows import Batch
from .target import Sample

_PASS_WEIGHT = 0.8  # of the one before: a later draft counts only if the earlier ones passed
_WARM_UP = 0.05
_REPORTS = 20


def divergence(logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Each row's KL divergence from the log-probabilities `wanted`."""
    return (wanted.exp() * (wanted - logits.log_softmax(-1))).sum(-1)


def head_loss(head: Head, batch: Batch, output_rows: torch.Tensor, passes: int, context: int) -> torch.Tensor:
    """`output_rows` are those of the target's output matrix for the head's ids."""
    wanted = (batch.normed @ output_rows.T).log_softmax(-1)
    losses = []
    for index, logits in enumerate(head(batch, 0, passes, context)):
        chains = logits.shape[1]
        within = torch.arange(chains, device=logits.device) + index + 1 < batch.lengths[:, None]
        losses.append((divergence(logits, ahead(wanted, index + 1, chains)) * within).sum() / within.sum().clamp(min=1))
    weights = _PASS_WEIGHT ** torch.arange(passes, device=wanted.device)
    return torch.stack(losses) @ weights / weights.sum()


def train(
    model: torch.nn.Module,
    loss_of: Callable[[list[Sample]], torch.Tensor],
    samples: Sequence[Sample],
    *,
    epochs: int,
    batch: int,
    learning_rate: float,
) -> Iterator[str]:
    """Yields a line of progress now and then."""
    steps = epochs * math.ceil(len(samples) / batch)
    # A target's residual has a few directions far larger than the rest, and Adam alone learns the rest slowly.
    matrices = {
        layer.weight: None
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear) and name != "lm_head"
    }
    muon = Muon(matrices)
    adam = torch.optim.Adam([value for value in model.parameters() if value not in matrices], betas=(0.9, 0.95))
    batches = (chosen for _ in range(epochs) for chosen in torch.randperm(len(samples)).split(batch))
    recent = []
    for step, chosen in enumerate(batches, 1):
        loss = loss_of([samples[index] for index in chosen])
        recent.append(loss.item())
        if not math.isfinite(recent[-1]):
            raise DistilError(f"the loss is not finite at step {step}; lower --learning-rate")
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        rate = learning_rate * min(step / (_WARM_UP * steps), 1, 1.25 * (1 - (step - 1) / steps))
        adam.param_groups[0]["lr"] = rate
        adam.step()
        muon.step(rate)
        if step * _REPORTS % steps < _REPORTS:
            yield f"step {step} of {steps}: KL {sum(recent) / len(recent):.4f}"
            recent.clear()

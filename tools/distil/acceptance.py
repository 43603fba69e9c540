"""How many of a head's drafts the engine would accept, in expectation over the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from .heads import Head
from .rows import Rows
from .target import Sample, Target


@dataclass(frozen=True)
class Acceptance:
    prompt_tokens: int  # the mean
    steps: int
    by_pass: list[float]  # the share that passes, of the drafts whose forerunners did
    tokens_per_step: float


def filtered(logits: torch.Tensor, temperature: float, top_k: int) -> torch.Tensor:
    if 0 < top_k < logits.shape[-1]:
        best = logits.topk(top_k)
        logits = torch.full_like(logits, -math.inf).scatter(-1, best.indices, best.values)
    return logits / temperature


def agreement(target: torch.Tensor, draft: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """For each row of logits, the chance that the noise which made the target draw its token makes the draft do so too.

    Both draw i with the chance 1 / sum over j of max(p[j] / p[i], q[j] / q[i]).
    """
    p, q = (logits - logits.gather(-1, tokens[:, None]) for logits in (target, draft))
    return (p.logsumexp(-1) - torch.maximum(p, q).logsumexp(-1)).exp().nan_to_num(0)  # NaN: the token was filtered out


def by_visits(chances: torch.Tensor) -> torch.Tensor:
    """[1 + pass, chain]: the chance that the engine drafts this chain, and that so many of its tokens pass.

    `chances` is [pass, chain]. A step skips the positions that it accepts, so hard stretches get more of the drafts.
    """
    passes, chains = chances.shape
    reached = torch.cat([torch.ones(1, chains), chances.cpu().cumprod(0), torch.zeros(1, chains)])
    visits = torch.zeros(chains + passes + 1)
    visits[0] = 1
    for chain, ends in enumerate(-reached.diff(dim=0).T):
        visits[chain + 1 : chain + passes + 2] += visits[chain] * ends
    return reached[:-1] * visits[:chains]


def measure(
    head: Head, target: Target, rows: Rows, samples: Sequence[Sample], output_matrix: torch.Tensor, passes: int
) -> Acceptance | None:
    """Over the tokens that the target wrote, with the settings by which it did. None if it wrote too few."""
    barred = torch.zeros(target.vocabulary, device=output_matrix.device)
    if target.model.token_per_base:
        barred.fill_(-math.inf)[list({token for sample in samples for token in sample.written})] = 0
    reached = []
    for sample in samples:
        batch, tokens = rows.of([sample]), target.token_ids(sample).to(barred.device)
        first = sample.prompt_tokens - 1
        if (chains := len(tokens) - first - passes - 1) < 1:
            continue
        wanted = filtered(batch.normed[0, first + 1 :] @ output_matrix.T + barred, target.temperature, target.top_k)
        chances = []
        with torch.no_grad():
            for index, logits in enumerate(head(batch, first, passes)):
                draft = torch.full_like(wanted[:chains], -math.inf).index_copy(1, head.ids, logits[0, :chains])
                draft = filtered(draft + barred, target.temperature, target.top_k)
                chances.append(agreement(wanted[index:][:chains], draft, tokens[first + index + 2 :][:chains]))
        reached.append(by_visits(torch.stack(chances)))
    if not reached:
        return None
    totals = torch.cat(reached, dim=1).sum(1)
    shares = (totals / totals[0]).tolist()
    return Acceptance(
        prompt_tokens=sum(sample.prompt_tokens for sample in samples) // len(samples),
        steps=round(totals[0].item()),
        by_pass=[round(shares[k + 1] / shares[k], 4) if shares[k] else 0 for k in range(passes)],
        tokens_per_step=round(sum(shares), 3),
    )

"""An untrained head, fitted to the target's sizes and tokens."""

from collections import Counter
from collections.abc import Sequence

import torch

from .heads import Eagle3, Head, Mtp
from .layer import Shape
from .target import Sample, Target

_PROBED_SAMPLES = 8


def new_head(
    target: Target,
    samples: Sequence[Sample],
    shape: Shape,
    output_matrix: torch.Tensor,
    taps: Sequence[str],
    draft_vocabulary: int | None,
) -> Head:
    """EAGLE-3 if there is a `draft_vocabulary`, and else MTP."""
    last = target.input_of(target.blocks)
    probes = list(target.read(samples[:_PROBED_SAMPLES], [*taps, last, target.norm]))

    def rows(layer: str) -> torch.Tensor:
        """But a sequence's first, which in a Llama is hundreds of times the others."""
        return torch.cat([outputs[layer][1:] for outputs in probes]).double()

    unit = torch.nn.functional.rms_norm(rows(last), [target.width])
    final_scale = (unit * rows(target.norm)).sum(0) / unit.square().sum(0).clamp(min=1e-30)
    if draft_vocabulary is None:
        return Mtp(shape, output_matrix, final_scale)

    # The ids that were written most. Among the rest, those that the model found likeliest.
    weights = sum((out[target.norm].to(output_matrix) @ output_matrix.T).softmax(-1).mean(0) for out in probes)
    weights = torch.as_tensor(weights).cpu().double() / len(probes)
    counts = Counter(token for sample in samples for token in sample.written)
    weights[list(counts)] += torch.tensor(list(counts.values()))
    ids = weights.topk(draft_vocabulary).indices.sort().values

    sizes = [rows(layer).square().mean(0).sqrt() for layer in taps]
    tap_sizes = torch.cat([size.clamp(min=size.median().item() or 1) for size in sizes]).float()
    return Eagle3(shape, output_matrix, final_scale, ids, tap_sizes)

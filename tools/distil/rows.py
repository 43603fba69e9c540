"""The target's layer outputs, in batches. What does not fit the cache is asked for again."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

from .target import Sample, Target


@dataclass(frozen=True)
class Batch:
    """[sequence, position, width], with zeros past each sequence's end."""

    embedded: torch.Tensor
    taps: torch.Tensor  # the outputs that the head reads, side by side
    normed: torch.Tensor  # the final norm's output
    lengths: torch.Tensor  # [sequence]


class Rows:
    def __init__(self, target: Target, taps: Sequence[str], cache_bytes: float, device: torch.device) -> None:
        self._target, self._device, self._room = target, device, cache_bytes
        self._layers = [target.embedding, *taps, target.norm]
        self._cache: dict[str, torch.Tensor] = {}

    def of(self, samples: Sequence[Sample]) -> Batch:
        missing = [sample for sample in samples if sample.text not in self._cache]
        fetched = {}
        for sample, outputs in zip(missing, self._target.read(missing, self._layers), strict=True):
            rows = fetched[sample.text] = torch.cat([outputs[name] for name in self._layers], dim=1).bfloat16()
            if rows.nbytes <= self._room:
                self._cache[sample.text] = rows
                self._room -= rows.nbytes
        each = [fetched[sample.text] if sample.text in fetched else self._cache[sample.text] for sample in samples]
        padded = pad_sequence(each, batch_first=True).to(self._device).float()
        width = self._target.width
        lengths = torch.tensor([len(rows) for rows in each], device=self._device)
        return Batch(padded[..., :width], padded[..., width:-width], padded[..., -width:], lengths)

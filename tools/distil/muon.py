"""Momentum whose singular values are evened out (Muon). PyTorch's own works in bf16, which most CPUs lack."""

import math
from collections.abc import Iterable

import torch

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAM_RMS = 0.2  # the usual size of AdamW's update, so that one rate suits both


def _orthogonalized(matrix: torch.Tensor) -> torch.Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    x = matrix / matrix.norm().clamp(min=1e-20)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    def __init__(self, matrices: Iterable[torch.Tensor]) -> None:
        self._state = [(matrix, torch.zeros_like(matrix)) for matrix in matrices]

    def step(self, rate: float) -> None:
        for matrix, momentum in self._state:
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalized(matrix.grad.lerp(momentum, _MOMENTUM))
            matrix.data.sub_(update, alpha=rate * _ADAM_RMS * math.sqrt(max(matrix.shape)))

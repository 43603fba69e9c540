"""The rates of matrix products at a model's own shapes: oneDNN's, and PyTorch's default."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}

Product = Callable[[], object]


@dataclass(frozen=True)
class Matrix:
    outputs: int
    inputs: int
    count: int  # in the model


@dataclass(frozen=True)
class OneDnnRate:
    dtype: str
    kernel: str
    rows: int
    flops_per_s: float


def matrices_of(config: dict[str, Any]) -> list[Matrix]:
    width, mlp, blocks = config["hidden_size"], config["inner_mlp_size"], config["num_layers"]
    return [
        Matrix(3 * width, width, blocks),
        Matrix(width, width, blocks),
        Matrix(mlp, width, 2 * blocks),
        Matrix(width, mlp, blocks),
    ]


def flops_per_token(matrices: list[Matrix]) -> int:
    return sum(2 * matrix.outputs * matrix.inputs * matrix.count for matrix in matrices)


def seconds_of(action: Product) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _operands(matrix: Matrix, rows: int, dtype: str) -> tuple[torch.Tensor, torch.Tensor]:
    inputs, weight = (torch.randn(size, matrix.inputs, dtype=DTYPES[dtype]) for size in (rows, matrix.outputs))
    return inputs, weight


def _onednn_product(matrix: Matrix, rows: int, dtype: str) -> Product:
    """With the weight packed beforehand, as ours is. PyTorch's plain fp32 product would go to MKL."""
    inputs, weight = _operands(matrix, rows, dtype)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
    return partial(torch.ops.mkldnn._linear_pointwise, inputs, packed, None, "none", [], "")


def _default_product(matrix: Matrix, rows: int, dtype: str) -> Product:
    return partial(torch.nn.functional.linear, *_operands(matrix, rows, dtype))


def _rate(matrices: list[Matrix], rows: int, repeats: int, make_product: Callable[[Matrix], Product]) -> float:
    """The FLOP/s of one pass through the model, from each shape's fastest run."""
    seconds = 0.0
    for matrix in matrices:
        product = make_product(matrix)
        seconds += matrix.count * min(seconds_of(product) for _ in range(repeats))
    return rows * flops_per_token(matrices) / seconds


def _onednn_kernel(product: Product) -> str:
    """The kernel that oneDNN's own log names for `product`. The log goes to descriptor 1, past sys.stdout."""
    sys.stdout.flush()
    standard_output = os.dup(1)
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 1)
        try:
            with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
                product()
        finally:
            os.dup2(standard_output, 1)
            os.close(standard_output)
        log.seek(0)
        for line in log:
            for primitive in ("inner_product", "matmul"):
                if kernel := line.partition(f",exec,cpu,{primitive},")[2].partition(",")[0]:
                    return f"{primitive} {kernel}"
    raise SystemExit("oneDNN's log shows no matrix product, so this PyTorch cannot measure its rate")


def onednn_rate(matrices: list[Matrix], rows: int, repeats: int) -> OneDnnRate:
    """In bf16 where oneDNN has that product for this CPU, else in fp32."""
    dtype = "bf16" if torch.ops.mkldnn._is_mkldnn_bf16_supported() else "fp32"
    make_product = partial(_onednn_product, rows=rows, dtype=dtype)
    kernel = _onednn_kernel(make_product(matrices[0]))
    return OneDnnRate(dtype, kernel, rows, _rate(matrices, rows, repeats, make_product))


def default_rate(matrices: list[Matrix], rows: int, dtype: str) -> float:
    """The FLOP/s that the reference's linear layers get."""
    return _rate(matrices, rows, 2, partial(_default_product, rows=rows, dtype=dtype))

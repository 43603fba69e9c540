"""Write samples/: files saved by PyTorch itself, and what PyTorch reads from the fixtures.

Needs tools/requirements-reference.txt.
"""

import dataclasses
import enum
import io
import pickle
import sys
import types
import zlib
from pathlib import Path
from typing import NamedTuple

import torch

SAMPLES = Path(__file__).resolve().parent / "samples"
FIXTURES = SAMPLES.parents[2] / "fixtures"


# Stand-ins that pickle as Transformer Engine's recipe does.
class _FormatHelper(NamedTuple):
    max_fwd: float
    max_bwd: float


class Format(enum.Enum):
    HYBRID = _FormatHelper(448, 57344)


@dataclasses.dataclass
class DelayedScaling:
    margin: int = 0
    fp8_format: Format = Format.HYBRID


def install_recipe_module() -> None:
    for name in ("transformer_engine", "transformer_engine.common", "transformer_engine.common.recipe"):
        sys.modules[name] = types.ModuleType(name)
    for kind in (_FormatHelper, Format, DelayedScaling):
        kind.__module__ = name
        setattr(sys.modules[name], kind.__name__, kind)


def saved(value: object, **options: object) -> bytes:
    stream = io.BytesIO()
    torch.save(value, stream, **options)
    return stream.getvalue()


def pickled(value: object) -> torch.Tensor:
    return torch.frombuffer(bytearray(pickle.dumps(value, protocol=4)), dtype=torch.uint8)


def variety() -> dict[str, object]:
    counting = torch.arange(24.0)
    scales = {"scale_fwd": torch.tensor([4.0, 0.5, 1.0]), "extra_fp8_variables": {"fp8_max_fwd": 448.0}}
    inverses = {"scale_inv_fwd": torch.tensor([0.25, 2.5, 1.0])}
    return {
        "permuted": counting.view(2, 3, 4).permute(2, 0, 1),
        "stepped": counting[5:20:7],
        "expanded": counting[1:3, None].expand(2, 3),
        "transposed": torch.arange(210.0).view(70, 3).bfloat16().T,
        "scalar": counting[9],
        "empty": counting[:0],
        "parameter": torch.nn.Parameter(torch.tensor([1.5, -2.0])),
        "fp16": torch.tensor([1.5, -65504, 2**-24, float("inf")], dtype=torch.float16),
        "fp64": torch.tensor([0.1, -3.0], dtype=torch.float64),
        "ties": torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20]),
        "integers": torch.arange(3),
        "negated": counting[:2]._neg_view(),
        "state.file": io.BytesIO(saved(scales | inverses)),
        "state.file_with_recipe": io.BytesIO(saved(scales | {"recipe": DelayedScaling()})),
        "state.bytes": pickled(scales | {"recipe": DelayedScaling()}),
        "state.dict": scales,
        "state.none": None,
        "state.file_of_none": io.BytesIO(saved(None)),
        "state.empty_file": io.BytesIO(),
        "state.bytes_of_none": pickled(None),
        "state.empty_bytes": torch.empty(0, dtype=torch.uint8),
        "state.zero_scale": {"scale_fwd": torch.tensor([1.0, 0.0, 1.0])},
        "state.nan_scale": {"scale_fwd": torch.tensor([float("nan"), 1.0, 1.0])},
        "state.one_scale": {"scale_fwd": torch.tensor([1.0])},
        "state.other_global": pickled(print),
    }


def crc_of(tensor: torch.Tensor) -> int:
    return zlib.crc32(tensor.contiguous().view(torch.uint8).numpy().tobytes())


def describe_fixture(folder: Path) -> str:
    """Lines of `tensor NAME CRC_IN_BF16 CRC_IN_FP32`, and of `scales BLOCK` with the four scales."""
    with torch.serialization.safe_globals([io.BytesIO]):
        state = torch.load(io.BytesIO(b"".join(part.read_bytes() for part in sorted(folder.glob("model.pt*")))))
    lines = []
    for name, value in state.items():
        if name.endswith(".projections._extra_state"):
            fp8 = torch.load(io.BytesIO(value.getvalue()))
            numbers = fp8["scale_fwd"][:2].tolist() + fp8["scale_inv_fwd"][:2].tolist()
            lines.append(f"scales {name.split('.')[1]} {' '.join(map(str, numbers))}\n")
        elif not name.endswith(("unembed.weight", ".filter.t", "._extra_state")):
            lines.append(f"tensor {name} {crc_of(value.bfloat16())} {crc_of(value.float())}\n")
    return "".join(lines)


def main() -> None:
    install_recipe_module()
    for fixture in ("tiny-ecoli", "random-bf16", "random-fp8"):
        (SAMPLES / f"{fixture}.txt").write_text(describe_fixture(FIXTURES / fixture))
    small = {"values": torch.tensor([1.0, 2.0, 3.0])}
    (SAMPLES / "variety.pt").write_bytes(saved(variety()))
    (SAMPLES / "protocol-4.pt").write_bytes(saved(small, pickle_protocol=4))
    (SAMPLES / "legacy.pt").write_bytes(saved(small, _use_new_zipfile_serialization=False))
    (SAMPLES / "wrapped.pt").write_bytes(saved({"state_dict": small, "step": 7}))
    (SAMPLES / "whole-module.pt").write_bytes(saved(torch.nn.Linear(1, 1)))
    torch.serialization.set_crc32_options(False)
    (SAMPLES / "no-crc.pt").write_bytes(saved(small))


if __name__ == "__main__":
    main()

"""Write the test vectors for Hopper's FP8 sum, with results from mmaemu, which reproduces an H100 bit for bit.

A case is NAME.input [T, K] and NAME.weight [N, K], both E4M3 codes, and NAME.sum [T, N], the unscaled accumulator with
fast accumulation and no split of K. Needs tools/requirements-reference.txt.
"""

import argparse
from pathlib import Path

import mmaemu
import torch
from safetensors.torch import save_file

GROUP = 32  # products that the unit adds in one step
SIGN = 0x80
SMALLEST_NORMAL = 0x08
LARGEST = 0x7E  # 448; the next code is NaN


def normal(rows: int, depth: int) -> torch.Tensor:
    return (torch.randn(rows, depth) * 60).clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)


def codes_between(rows: int, depth: int, least: int, most: int) -> torch.Tensor:
    return torch.randint(least, most + 1, (rows, depth), dtype=torch.uint8)


def with_random_signs(codes: torch.Tensor) -> torch.Tensor:
    return codes | torch.randint_like(codes, 2) * SIGN


def any_exponent(rows: int, depth: int) -> torch.Tensor:
    return with_random_signs(codes_between(rows, depth, 0, LARGEST))


def subnormal(rows: int, depth: int) -> torch.Tensor:
    return with_random_signs(codes_between(rows, depth, 0, SMALLEST_NORMAL))


def sparse(rows: int, depth: int) -> torch.Tensor:
    """Zeros of both signs and subnormals, and a few large values whose exponent must not count beside a zero."""
    draw = torch.rand(rows, depth)
    codes = torch.where(draw < 0.03, any_exponent(rows, depth), subnormal(rows, depth))
    return torch.where(draw > 0.4, codes & SIGN, codes)


def with_zero_groups(rows: int, depth: int) -> torch.Tensor:
    """Half of the groups, and all of the first row, are zeros of both signs."""
    kept = (torch.rand(rows, depth // GROUP) < 0.5).repeat_interleave(GROUP, 1)
    kept[0] = False
    codes = normal(rows, depth)
    return torch.where(kept, codes, codes & SIGN)


def cancelling(tokens: int, outputs: int, depth: int, distance: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each product meets its negative `distance` places later, but for a few that are one code apart."""
    inputs = normal(tokens, depth // 2).view(tokens, -1, distance)
    weights = normal(outputs, depth // 2).view(outputs, -1, distance)
    nudged = (torch.rand(weights.shape) < 0.05) & (weights & LARGEST != LARGEST)
    opposites = weights ^ SIGN ^ nudged.to(torch.uint8)
    return torch.cat([inputs, inputs], 2).flatten(1), torch.cat([weights, opposites], 2).flatten(1)


def saturated(rows: int, depth: int) -> torch.Tensor:
    """Mostly 448. The first row is all +448 and the second all -448, for the largest sums of both signs."""
    codes = with_random_signs(codes_between(rows, depth, LARGEST, LARGEST))
    codes = torch.where(torch.rand(rows, depth) < 0.1, any_exponent(rows, depth), codes)
    codes[0], codes[1] = LARGEST, LARGEST | SIGN
    return codes


def make_cases() -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    torch.manual_seed(0)
    return {
        "normal": (normal(7, 1920), normal(16, 1920)),
        "deep": (normal(2, 8192), normal(16, 8192)),
        "shallow": (normal(33, 64), normal(80, 64)),
        "wide_range": (any_exponent(17, 512), any_exponent(32, 512)),
        "sparse": (sparse(17, 256), sparse(48, 256)),
        "subnormal": (subnormal(5, 128), any_exponent(32, 128)),
        "both_subnormal": (subnormal(5, 128), subnormal(16, 128)),
        "cancel_within_groups": cancelling(8, 32, 256, distance=1),
        "cancel_across_groups": cancelling(8, 32, 512, distance=256),
        "saturated": (saturated(4, 2048), saturated(16, 2048)),
        "zero_groups": (with_zero_groups(9, 256), with_zero_groups(32, 256)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parent.parent / "tests/fixtures/hopper-fp8.safetensors"
    parser.add_argument("--output-file", type=Path, default=default)
    output_file = parser.parse_args().output_file

    tensors: dict[str, torch.Tensor] = {}
    for name, (inputs, weights) in make_cases().items():
        operands = (codes.view(torch.float8_e4m3fn) for codes in (inputs, weights))
        sums = mmaemu.accumulate(*operands, use_fast_accum=True, profile="hopper-te", splitk=1)
        tensors |= {f"{name}.input": inputs, f"{name}.weight": weights, f"{name}.sum": sums.contiguous()}
    save_file(tensors, output_file)


if __name__ == "__main__":
    main()

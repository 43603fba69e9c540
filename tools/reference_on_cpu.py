"""Arc's reference implementation (the `vtx` package, version 1.1.0, imported as `vortex`) on a CPU.

It needs a CUDA device and Triton for one operation, the rotary embedding. Both are stood in for here, and everything
else runs unchanged.
"""

import contextlib
import importlib
import logging
import sys
import tempfile
import types
import warnings
from typing import Any

import torch


def _import_vortex() -> tuple[Any, Any, Any]:
    torch.cuda.device = lambda *_: contextlib.nullcontext()
    for name in ("vortex.ops", "vortex.ops.embedding", "vortex.ops.embedding.rotary"):
        sys.modules[name] = types.ModuleType(name)
        vars(sys.modules[name]).update(__path__=[], apply_rotary=None)
    # The import leaves a log file in the working directory.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        model, rotary, utils = (
            importlib.import_module(f"vortex.model.{name}") for name in ("model", "rotary", "utils")
        )
    return model, rotary, utils


_model, _rotary, _utils = _import_vortex()


def _rotate_qk(
    qkv: torch.Tensor,
    cos: torch.Tensor,
    sin: torch.Tensor,
    interleaved: bool = False,
    seqlen_offsets: int = 0,
    **_: object,
) -> torch.Tensor:
    span = slice(seqlen_offsets, seqlen_offsets + qkv.shape[1])
    q, k, v = qkv.unbind(2)
    q, k = (
        _rotary.apply_rotary_emb_torch(x.float(), cos[span].float(), sin[span].float(), interleaved).to(x.dtype)
        for x in (q, k)
    )
    return torch.stack([q, k, v], 2)


_rotary.apply_rotary_emb_qkv_ = _rotate_qk
_model.tqdm = lambda steps: steps
logging.disable(logging.CRITICAL)
warnings.filterwarnings("ignore", category=UserWarning, module="vortex")


def build_random(config: dict[str, Any]) -> torch.nn.Module:
    """A model with seeded weights, in bf16 as the reference loads one; .float() gives fp32 arithmetic.

    Its projections are plain products: the reference has no FP8 on a CPU.
    """
    torch.manual_seed(0)
    model = _model.StripedHyena(_utils.dotdict({**config, "use_flash_attn": False, "use_fp8_input_projections": False}))
    # The reference's own initial filters grow without bound.
    for name, parameter in model.named_parameters():
        if name.endswith("log_poles"):
            parameter.data = -torch.exp2(-10 * torch.rand(parameter.shape))
        elif name.endswith(("residues", "filter.h", "short_filter_weight")):
            parameter.data = torch.randn(parameter.shape) / parameter.shape[-1]
    model.to_bfloat16_except_pr_lc()
    return model.eval()

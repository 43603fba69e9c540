"""A head's folder, which appears whole or not at all."""

import contextlib
import dataclasses
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from safetensors.torch import save

from . import DistilError
from .heads import Head
from .layer import EPS, ROPE_THETA
from .target import Target

FORMAT_VERSION = 1


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives a folder that becomes `path` on success. It is made first, so that no training is lost to a bad path."""
    path = path.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise DistilError(f"{path} exists, and is not an empty folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        folder = Path(scratch, "head")  # which, unlike its parent, others may read
        folder.mkdir()
        yield folder
        folder.rename(path)


def write_head(folder: Path, head: Head, target: Target, layers: Sequence[int] | None) -> None:
    """EAGLE-3 has `layers`, and MTP none."""
    about: dict[str, object] = {
        "version": FORMAT_VERSION,
        "layout": "eagle3" if layers else "mtp",
        "target": target.model.name,
        "target_blocks": target.blocks,
    }
    config = dataclasses.asdict(head.shape) | {
        "rms_norm_eps": EPS,
        "rope_theta": ROPE_THETA,
        "max_position_embeddings": target.context,
        "vocab_size": target.vocabulary,
    }
    if layers:
        about["layers"] = list(layers)
        config["draft_vocab_size"] = len(head.ids)
    (folder / "config.json").write_text(json.dumps(config | {"replisome_head": about}, indent=2) + "\n")
    (folder / "model.safetensors").write_bytes(save({name: value.cpu() for name, value in head.finish().items()}))

"""The served model, as far as the client shows it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

import replisome

from . import DistilError

# The embedding, a block, the final norm and the logits.
_LAYER_NAMES = {
    "evo2": ("embedding_layer", "blocks", "norm", "unembed"),
    "llama": ("model.embed_tokens", "model.layers", "model.norm", "lm_head"),
}
_EVO2_TOP_K = 4
_FIT_ROWS_PER_COLUMN = 4


@dataclass(frozen=True)
class Sample:
    text: str  # a prompt, and what the model wrote after it
    prompt_tokens: int
    written: Sequence[int]


class Target:
    def __init__(self, address: str, key_file: str | None, temperature: float = 1, top_k: int | None = None) -> None:
        self._address, self._key_file = address, key_file
        self.client = replisome.Client(address, key_file=key_file)
        description = self.client.describe()
        self.model, self.context, self.vocabulary = description.model, description.context, description.vocabulary
        self.embedding, self._block, self.norm, self.logits = _LAYER_NAMES[self.model.family]
        self.blocks = sum(bool(re.fullmatch(rf"{self._block}\.\d+", name)) for name in description.layers)
        self.width = description.layers[self.embedding]
        self.prompt_start = description.prompt_start
        self.temperature = temperature
        self.top_k = top_k if top_k is not None else _EVO2_TOP_K if self.model.family == "evo2" else 0

    def input_of(self, block: int) -> str:
        """The layer whose output this block reads. The final norm counts as one more block."""
        return f"{self._block}.{block - 1}" if block else self.embedding

    def write(self, prompts: Sequence[str], new_tokens: int, seed: int) -> Iterator[Sample]:
        """A model of DNA writes bases only, since nothing else can be read back. One of text may end early."""
        bases = self.model.token_per_base
        outputs = self.client.generate_many(
            prompts,
            max_new_tokens=new_tokens,
            temperature=self.temperature,
            top_k=self.top_k,
            seed=seed,
            dna_only=bases,
            ignore_eos=bases,
            model=self.model,
        )
        for prompt, output in zip(prompts, outputs, strict=True):
            yield Sample(prompt + output.completion, output.usage.prompt_tokens, output.token_ids)

    def read(self, samples: Sequence[Sample], layers: Sequence[str]) -> Iterator[dict[str, torch.Tensor]]:
        """Each sample's [token, width] outputs, by layer."""
        texts = (sample.text for sample in samples)
        bos = self.prompt_start > 0
        for result in self.client.embed_many(texts, layers, pool="none", prepend_bos=bos, model=self.model):
            if not all(np.isfinite(rows).all() for rows in result.embeddings.values()):
                raise DistilError(f"a layer's output of {self.model.name!r} is not finite")
            yield {name: torch.from_numpy(rows) for name, rows in result.embeddings.items()}

    def token_ids(self, sample: Sample) -> torch.Tensor:
        """Of the rows that read() gives. Text may be cut into other tokens than those in which it was written."""
        score = self.client.score(sample.text, per_token=True, prepend_bos=self.prompt_start > 0, model=self.model)
        return torch.tensor(score.token_ids)

    def output_matrix(self, samples: Sequence[Sample], device: torch.device) -> torch.Tensor:
        """[id, width]: the logits are its product with the final norm's output."""
        if self.model.family == "evo2":
            return self._embedding_table().to(device)
        gram = torch.zeros(self.width, self.width, dtype=torch.float64, device=device)
        moments = torch.zeros(self.width, self.vocabulary, dtype=torch.float64, device=device)
        rows, wanted = 0, _FIT_ROWS_PER_COLUMN * self.width
        for sample in samples:  # one at a time, since logits are large
            (outputs,) = self.read([sample], [self.norm, self.logits])
            normed = outputs[self.norm].to(gram)
            gram.addmm_(normed.T, normed)
            moments.addmm_(normed.T, outputs[self.logits].to(gram))
            if (rows := rows + len(normed)) >= wanted:
                return (torch.linalg.pinv(gram, rtol=1e-12, hermitian=True) @ moments).T.float().contiguous()
        raise DistilError(f"the output matrix takes {wanted} tokens to fit, and there are {rows}; raise --sequences")

    def _embedding_table(self) -> torch.Tensor:
        """Evo 2's output matrix. DNA alone may span too few directions for a fit, but Evo2 takes any id."""
        model = replisome.Evo2(self.model.name, address=self._address, key_file=self._key_file)
        try:
            ids = torch.arange(self.vocabulary)[:, None]
            _, outputs = model(ids, return_embeddings=True, layer_names=[self.embedding])
        finally:
            model.close()
        assert outputs is not None
        return torch.as_tensor(outputs[self.embedding])[:, 0]

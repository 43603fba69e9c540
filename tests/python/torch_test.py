"""The calls of Arc's README, with tensors. PyPI's torch is gigabytes, so these are slow."""

import numpy as np
import pytest

from tests.python.support import ACTIVATIONS, SHORT, assert_near, run_python

pytestmark = pytest.mark.slow
PRELUDE = f"""
import sys
import torch
from replisome import Evo2

model = Evo2('demo', precision='fp32')
ids = torch.tensor(model.tokenizer.tokenize({SHORT["text"]!r}), dtype=torch.int).unsqueeze(0).to('cpu')
"""


@pytest.fixture(scope="module")
def run_with_torch(torch_environment):
    return lambda script, *arguments: run_python(PRELUDE + script, *arguments, env=torch_environment)


def test_forward_and_embeddings(run_with_torch, tmp_path):
    script = """
outputs, _ = model(ids)
logits = outputs[0]
outputs, embeddings = model(ids, return_embeddings=True, layer_names=['blocks.2.mlp.l3'])
for tensor in (logits, embeddings['blocks.2.mlp.l3']):
    print(tensor.shape, tensor.dtype, tensor.device)
torch.cat([logits, embeddings['blocks.2.mlp.l3']], dim=-1).numpy().tofile(sys.argv[1])
"""
    printed = run_with_torch(script, tmp_path / "values").splitlines()
    assert printed == [f"torch.Size([1, 140, {width}]) torch.float32 cpu" for width in (512, 128)]
    values = np.fromfile(tmp_path / "values", np.float32).reshape(140, 640)
    assert_near(values[:, :512], ACTIVATIONS["logits"])
    assert_near(values[:, 512:], ACTIVATIONS["blocks.2.mlp.l3"])


def test_generation(run_with_torch):
    script = """
for seed in (1, 1, 2):
    torch.manual_seed(seed)
    output = model.generate(prompt_seqs=["ACGT"], n_tokens=400, temperature=1.0, top_k=4)
    print(output.sequences[0])
print(output.logits[0].shape, model.tokenizer.detokenize(ids[0, :5]))
"""
    _, first, _, again, _, other, last = run_with_torch(script).splitlines()
    assert (len(first), set(first)) == (400, set("ACGT"))
    assert first == again != other
    assert last == f"torch.Size([1, 400, 512]) {SHORT['text'][:5]}"

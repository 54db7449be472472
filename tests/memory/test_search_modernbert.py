"""The graph of a ModernBERT model. The weights are random, and small enough to make here."""

import json

import numpy
import onnxruntime
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from memory.embeddings.onnx_model import Model
from memory.embeddings.onnx_modernbert import ModernBert

CONFIG = {
    "model_type": "modernbert", "vocab_size": 20, "hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 3,
    "num_attention_heads": 2, "global_attn_every_n_layers": 2, "local_attention": 4, "global_rope_theta": 1000.0,
    "local_rope_theta": 3.0, "norm_eps": 1e-5,
}  # fmt: skip
IDS = [3, 14, 15, 9, 2, 6, 5, 3, 5, 8, 9, 7]
# The first number of each token's row, as ModernBertModel of transformers computes it from these weights.
REFERENCE = {
    "gelu": [-0.61, -0.12, 0.47, -0.82, 0.13, 1.2, -0.99, -0.9, -1.2, 1.01, -0.42, -1.06],
    "silu": [-0.59, -0.08, 0.4, -0.78, -0.15, 1.33, -1.01, -0.98, -1.23, 1.14, -0.46, -1.29],
}


def random_weights():
    shapes = {"embeddings.tok_embeddings": (20, 32), "embeddings.norm": (32,), "final_norm": (32,)}
    layer = {"attn_norm": (32,), "attn.Wqkv": (96, 32), "attn.Wo": (32, 32), "mlp_norm": (32,)}
    layer |= {"mlp.Wi": (48, 32), "mlp.Wo": (32, 24)}
    shapes |= {f"layers.{number}.{name}": shape for number in range(3) for name, shape in layer.items()}
    del shapes["layers.0.attn_norm"]
    draw = numpy.random.RandomState(1)  # Whose numbers never change.
    return {
        f"{name}.weight": draw.normal(len(shape) == 1, 0.2, shape).astype("bfloat16") for name, shape in shapes.items()
    }


def encoded(config, folder):
    save_file(random_weights(), folder / "model.safetensors")
    with safe_open(folder / "model.safetensors", "numpy") as weights:
        ModernBert(config, weights).save(folder / "model.onnx")
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"input_ids": [IDS]})[0][0, :, 0]


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_it_computes_what_the_reference_does(activation, tmp_path):
    config = CONFIG | {"hidden_activation": activation}
    assert ModernBert.fits(config)
    assert encoded(config, tmp_path) == pytest.approx(REFERENCE[activation], abs=0.08)


def test_a_variant_that_it_would_get_wrong_is_refused():
    for change in ({"hidden_activation": "relu"}, {"mlp_bias": True}, {"model_type": "bert"}):
        assert not ModernBert.fits(CONFIG | {"hidden_activation": "gelu"} | change)


def test_a_model_that_rates_all_texts_alike_is_centred(tmp_path):
    """This one reads letters, and English texts have much the same."""
    encoded(CONFIG | {"hidden_activation": "gelu"}, tmp_path)
    letters = {letter: number for number, letter in enumerate("? etaoinshrdlcumwfgy")}
    model = {"type": "BPE", "vocab": letters, "merges": [], "unk_token": "?"}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], "model": model}))
    texts = ["Sprints last two weeks.", "Uploaded files are scanned.", "Invoices go out monthly.", "Do whales sleep?"]
    vectors = numpy.array(list(map(Model(tmp_path).embed, texts)))
    cosines = vectors @ vectors.T
    assert cosines.diagonal() == pytest.approx(1)
    assert cosines[numpy.triu_indices(len(texts), 1)].mean() < 0.3

"""Splitting a text into tokens. The vocabulary here is made up."""

import json
import random

from tokenizers import Tokenizer

from memory.embeddings.onnx_tokens import splitter


def test_a_part_of_the_vocabulary_splits_a_text_as_the_whole_does(tmp_path):
    draw, signs = random.Random(1), "abcяю猫"
    pieces = {draw.choice(["▁", ""]) + "".join(draw.choices(signs, k=draw.randint(1, 4))) for _ in range(300)}
    vocabulary = [[piece, -draw.uniform(1, 9)] for piece in ["<s>", "</s>", "<unk>", *sorted(pieces | {*signs, "▁"})]]
    described = {
        "version": "1.0", "added_tokens": [], "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True},
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
        "model": {"type": "Unigram", "unk_id": 2, "vocab": vocabulary},
    }  # fmt: skip
    (file := tmp_path / "tokenizer.json").write_text(json.dumps(described))
    split, whole = splitter(file), Tokenizer.from_file(file).compile()
    for length in range(60):
        text = "".join(draw.choices(f"{signs}AЯ ?", k=length))
        assert split(text) == list(whole.encode(text).ids)
    long = split("abc " * 2000)
    assert (len(long), long[0], long[-1]) == (256, 0, 1)

"""Tokenizers as graphs, beside the `tokenizers` library."""

from pathlib import Path

import tensorflow as tf

from hubtune.errors import Refusal
from hubtune.trainer.tokenizing.tokenizer import load_tokenizer
from tests.support import tiny_tokenizers
from tests.support.hard_texts import SENTENCES, hard_texts

TEXTS = tf.TensorSpec([None], tf.string)
LIMIT, PAIR_LIMIT = 200, 25


def _differences(texts, ours, theirs):
    return [[text, a, b] for text, a, b in zip(texts, ours, theirs, strict=True) if a != b][:3]


def differences(name, folder, count):
    """By what is compared, the first texts on which the graph differs from the library."""
    library = getattr(tiny_tokenizers, name)(900)
    library.save(f"{folder}/tokenizer.json")
    tokenizer = load_tokenizer(Path(folder))
    root = tf.train.Checkpoint(kept=tokenizer.kept)
    root.one = tf.function(lambda a: [*tokenizer.encode([a], LIMIT)], [TEXTS], autograph=False)
    tf.saved_model.save(root, f"{folder}/saved")
    reloaded = tf.saved_model.load(f"{folder}/saved")

    added = [each.content for each in library.get_added_tokens_decoder().values()]
    texts = [*hard_texts(0, count, added), "word " * 5000, "ab" * 5000, " " * 9000 + "a b"]
    library.enable_truncation(LIMIT)
    wanted = [each.ids for each in library.encode_batch(texts)]
    _, starts, ends, *_ = reloaded.one(tf.constant(SENTENCES))
    offsets = [
        [*zip(*row, strict=True)] for row in zip(starts.to_list(), ends.to_list(), strict=True)
    ]
    own_offsets = [each.offsets for each in library.encode_batch(SENTENCES)]
    library.enable_truncation(PAIR_LIMIT)
    pairs = list(zip(texts[:-3], reversed(texts[:-3]), strict=True))
    paired = tokenizer.encode(tf.unstack(tf.constant(pairs), axis=1), PAIR_LIMIT)
    whole = [each.ids for each in library.encode_batch(SENTENCES[:1] + SENTENCES[9:10])]
    return {
        "training": _differences(texts, root.one(tf.constant(texts))[0].to_list(), wanted),
        "reloaded": _differences(texts, reloaded.one(tf.constant(texts))[0].to_list(), wanted),
        "alone": _differences([""], reloaded.one(tf.constant([""]))[0].to_list(), wanted[:1]),
        "offsets": _differences(SENTENCES, offsets, own_offsets),
        "pairs": _differences(
            pairs,
            zip(paired.ids.to_list(), paired.types.to_list(), strict=True),
            [(each.ids, each.type_ids) for each in library.encode_batch(pairs)],
        ),
        "decoded": _differences(
            whole,
            [
                each.decode()
                for each in tokenizer.decode(tf.ragged.constant(whole).to_tensor(-1)).numpy()
            ],
            library.decode_batch(whole),
        ),
    }


def ids_of(folder, texts):
    try:
        return load_tokenizer(Path(folder)).encode([tf.constant(texts)], LIMIT).ids.to_list()
    except Refusal as refusal:
        return refusal.message

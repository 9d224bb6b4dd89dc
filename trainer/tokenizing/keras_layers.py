"""A checkpoint's tokenizer in KerasHub's stock layers, so `model.keras` needs no hubtune."""

import base64
import itertools
from collections.abc import Iterable
from typing import Any

import keras
import keras_hub
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from .patterns import Unsupported
from .tables import every_character
from .tokenizer import Tokenizer

_Proto = sentencepiece_model_pb2.ModelProto


def keras_tokens(tokenizer: Tokenizer, texts: Any, length: int) -> tuple[Any, Any]:
    """Symbolic texts to their ids and mask."""
    layers = {"WordPiece": _wordpiece, "BPE": _byte_pair, "Unigram": _unigram}
    first, last = tokenizer.around()
    ids = layers[tokenizer.spec["model"]["type"]](tokenizer, texts)
    pack = keras_hub.layers.StartEndPacker(
        length, first or None, last or None, pad_value=0, return_padding_mask=True
    )
    ids, mask = pack(ids)
    return keras.ops.reshape(ids, (-1, length)), keras.ops.reshape(mask, (-1, length))


def keep_vocabulary_in_config(tokenizer: keras.Layer) -> keras.Layer:
    """Keras traces a functional model while loading it, before it reads the vocabulary files."""
    config = tokenizer.get_config()
    for name in {"vocabulary", "merges", "proto"} & set(config):
        value = getattr(tokenizer, name)
        config[name] = base64.b64encode(value).decode() if isinstance(value, bytes) else value
    tokenizer.get_config = config.copy
    return tokenizer


def _added(tokenizer: Tokenizer) -> list[str]:
    return [each["content"] for each in tokenizer.spec["added_tokens"]]


def _in_order(tokenizer: Tokenizer) -> list[str | None]:
    return [*map(tokenizer.library.id_to_token, range(tokenizer.size))]


def _wordpiece(tokenizer: Tokenizer, texts: Any) -> Any:
    """KerasHub normalizes in its own way. So a SentencePiece model that knows no piece does that,
    and hands on the whole text as one unknown piece.
    """
    library = tokenizer.library

    def spelt(character: str) -> str:
        text = library.normalizer.normalize_str(character) if library.normalizer else character
        words = [word for word, _ in library.pre_tokenizer.pre_tokenize_str(f"a{text}a")]
        return " ".join(words)[1:-1]

    rules = {each: new for each in every_character()[1:] if (new := spelt(each)) != each}
    rules |= {each: f" {each} " for each in _added(tokenizer)}
    compiled = sentencepiece.SentencePieceNormalizer(norm_map=list(rules.items()))
    proto = _proto([("<unk>", 0.0), ("\U0010fffd", 0.0)], 0)
    proto.trainer_spec.model_type = proto.trainer_spec.CHAR
    proto.normalizer_spec.ParseFromString(compiled.serialized_normalizer_spec())
    proto.normalizer_spec.add_dummy_prefix = proto.normalizer_spec.escape_whitespaces = False
    normalize = keras_hub.tokenizers.SentencePieceTokenizer(
        proto.SerializeToString(), sequence_length=1, dtype="string"
    )
    pieces = keras_hub.tokenizers.WordPieceTokenizer(
        _in_order(tokenizer),
        split_on_cjk=False,
        suffix_indicator=tokenizer.spec["model"]["continuing_subword_prefix"],
        oov_token=tokenizer.spec["model"]["unk_token"],
        special_tokens=_added(tokenizer),
        special_tokens_in_strings=True,
    )
    normalized = keep_vocabulary_in_config(normalize)(texts)
    return keep_vocabulary_in_config(pieces)(keras.ops.reshape(normalized, (-1,)))


def _byte_pair(tokenizer: Tokenizer, texts: Any) -> Any:
    spec = tokenizer.spec
    if spec["normalizer"] or spec["pre_tokenizer"]["type"] != "ByteLevel":
        raise Unsupported("KerasHub has no tokenizer like this model's")
    layer = keras_hub.tokenizers.BytePairTokenizer(
        tokenizer.library.get_vocab(),
        [" ".join(pair) for pair in spec["model"]["merges"]],
        add_prefix_space=spec["pre_tokenizer"]["add_prefix_space"],
        unsplittable_tokens=_added(tokenizer),
    )
    return keep_vocabulary_in_config(layer)(texts)


def _unigram(tokenizer: Tokenizer, texts: Any) -> Any:
    model, normalizer = tokenizer.spec["model"], tokenizer.spec["normalizer"] or {}
    proto = _proto(model["vocab"], model["unk_id"])
    for each in itertools.chain([normalizer], normalizer.get("normalizers", ())):
        if charsmap := each.get("precompiled_charsmap"):
            proto.normalizer_spec.precompiled_charsmap = base64.b64decode(charsmap)
    layer = keras_hub.tokenizers.SentencePieceTokenizer(proto.SerializeToString())
    return keep_vocabulary_in_config(layer)(texts)


def _proto(pieces: Iterable[tuple[str, float]], unknown: int) -> Any:
    proto = _Proto()
    for piece, score in pieces:
        proto.pieces.add(piece=piece, score=score)
    proto.pieces[unknown].type = _Proto.SentencePiece.UNKNOWN
    proto.trainer_spec.unk_id = unknown
    return proto

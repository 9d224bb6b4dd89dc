"""Ids back to text, without the special tokens."""

import json
import re
from typing import Any

import tensorflow as tf
import tokenizers

from .pre_tokenizers import byte_letters

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class Decoder:
    def __init__(self, library: tokenizers.Tokenizer, spec: dict[str, Any]) -> None:
        described = json.dumps(spec["decoder"])
        decode = library.decoder.decode if library.decoder else " ".join
        letters = {chr(letter): value for value, letter in enumerate(byte_letters())}

        def spelling(token: str) -> bytes:
            """Part of a character has no text of its own, so bytes are read here."""
            if '"ByteLevel"' in described and letters.keys() >= set(token):
                return bytes(letters[each] for each in token)
            if '"ByteFallback"' in described and (byte := _BYTE_TOKEN.fullmatch(token)):
                return bytes.fromhex(byte[1])
            return str(decode(["a", token])).removeprefix("a").encode()

        special = {each["id"] for each in spec["added_tokens"] if each["special"]}
        ids = library.get_vocab()
        self._spellings = [b""] * (max(ids.values()) + 2)  # The last is for ids that have no token.
        for token, id_ in ids.items():
            self._spellings[id_] = b"" if id_ in special else spelling(token)
        spaced = (token for token, id_ in ids.items() if self._spellings[id_].startswith(b" a"))
        self._drops_first_space = not decode([next(spaced, "a")]).startswith(" ")

    def __call__(self, ids: tf.Tensor) -> tf.Tensor:
        """One text for each row. Negative ids are padding."""
        last = len(self._spellings) - 1
        with tf.device("CPU:0"):
            spelt = tf.gather(self._spellings, tf.where((ids < 0) | (ids > last), last, ids))
            # A model may stop in the middle of a character.
            texts = tf.strings.unicode_transcode(tf.strings.reduce_join(spelt, 1), "UTF-8", "UTF-8")
            return tf.strings.regex_replace(texts, "^ ", "") if self._drops_first_space else texts

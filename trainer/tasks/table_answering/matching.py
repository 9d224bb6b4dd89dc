"""How much of each cell its question repeats, whatever the tokenizer, in graph operations."""

import tensorflow as tf
import tensorflow_text

from ...tokenizing.characters import spread

NONE, LITTLE, MOST, WHOLE = range(4)
_HASHES = 2**40


def _stems(texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Each word's start as a hash, so that "winners" meets "winner"; and that start's bytes."""
    texts = tensorflow_text.normalize_utf8(tensorflow_text.case_fold_utf8(texts), "NFKD")
    for pattern, replacement in (
        (r"[\x{300}-\x{36f}]", ""),
        (r"(\d),(\d{3})", r"\1\2"),
        (r"[^\pL\pN\pM]+", " "),
        (r"[\p{Han}\p{Hiragana}\p{Katakana}]", r" \0 "),
        (r"(\pL{6})\pL+", r"\1"),
        (r"(\pL{3})s( |$)", r"\1 "),
    ):
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    words = tf.strings.split(texts)
    hashes = tf.strings.to_hash_bucket_fast(words.values, _HASHES)
    return words.with_values(hashes), tf.strings.length(words.values)


def matches(
    questions: tf.Tensor, texts: tf.Tensor, which: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """For each cell, one of the four levels, and a weight that also grows with the match's length.

    `which` is by question, row and column, and picks from `texts`.
    """
    (asked, _), (words, lengths) = _stems(questions), _stems(texts)
    known = tf.sort(tf.concat([asked.value_rowids() * _HASHES + asked.values, [tf.int64.max]], 0))
    flat = tf.reshape(which, [-1])
    cells, places = spread(tf.gather(tf.cast(words.row_lengths(), tf.int32), flat))
    at = tf.gather(tf.cast(words.row_starts(), tf.int32), tf.gather(flat, cells)) + places
    owners = tf.cast(cells // tf.reduce_prod(tf.shape(which)[1:]), tf.int64)
    keys, sizes = owners * _HASHES + tf.gather(words.values, at), tf.gather(lengths, at)
    is_asked = tf.gather(known, tf.searchsorted(known, keys)) == keys

    repeated, whole = (
        tf.reshape(tf.math.unsorted_segment_sum(each, cells, tf.size(flat)), tf.shape(which))
        for each in (tf.where(is_asked, sizes, 0), sizes)
    )
    levels = tf.where(repeated == whole, WHOLE, tf.where(2 * repeated >= whole, MOST, LITTLE))
    weights = tf.cast(repeated * repeated / tf.maximum(whole, 1), tf.float32)
    return tf.where(repeated > 0, levels, NONE), weights

"""The `normalizer` of tokenizer.json."""

import functools
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf
import tensorflow_text
from tokenizers import normalizers, pre_tokenizers

from .characters import Characters, after, before, places, run_numbers, strings_of
from .charsmap import Charsmap
from .patterns import Unsupported, finder
from .tables import CharacterTable, Replacements, character_map, every_character, table_of

Stage = Callable[[Characters], Characters]

_ANY_OTHER = ord(" ")
_HIGHEST_MARK = "\u0345"
"""Every other combining mark is sorted before it."""


def in_turn(stages: Iterable[Stage]) -> Stage:
    ordered = list(stages)
    return lambda text: functools.reduce(lambda done, stage: stage(done), ordered, text)


def normalizer(spec: dict[str, Any] | None) -> Stage:
    match spec:
        case None:
            return in_turn([])
        case {"type": "Sequence"}:
            return in_turn(map(normalizer, spec["normalizers"]))
        case {"type": "BertNormalizer"}:
            return in_turn(_bert(spec))
        case {"type": "NFD" | "NFKD" as form}:
            return in_turn([_each(form), _order_marks])
        case {"type": "NFC" | "NFKC" as form}:
            return in_turn([_each(f"{form[:-1]}D"), _order_marks, _compose])
        case {"type": "Lowercase" | "StripAccents" | "Nmt" as name}:
            return _each(name)
        case {"type": "Precompiled"}:
            return Charsmap(spec["precompiled_charsmap"] or "")
        case {"type": "Replace"}:
            return _replace(spec)
        case {"type": "Prepend"}:
            return lambda text: text.prepend(text.word_starts, spec["prepend"])
        case {"type": "Strip"}:
            return lambda text: _strip(text, left=spec["strip_left"], right=spec["strip_right"])
    raise Unsupported(f"the normalizer {spec['type']}")


@functools.cache
def spaces() -> CharacterTable:
    split = pre_tokenizers.WhitespaceSplit().pre_tokenize_str
    return table_of(lambda each: each.isspace() and not split(each))


def past_spaces(is_space: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For each space, the value at the nearest other character to the left, and to the right."""
    others = tf.pad(tf.boolean_mask(values, ~is_space), [[1, 1]], constant_values=-1)
    passed = tf.cumsum(tf.cast(~is_space, tf.int32))
    return tf.gather(others, passed), tf.gather(others, passed + 1)


@functools.cache
def _each(name: str, *options: bool) -> Stage:
    return character_map(getattr(normalizers, name)(*options).normalize_str)


def _bert(spec: dict[str, Any]) -> Iterable[Stage]:
    yield _each("BertNormalizer", spec["clean_text"], spec["handle_chinese_chars"], False, False)
    if spec["lowercase"] if spec["strip_accents"] is None else spec["strip_accents"]:
        yield from (_each("NFD"), _order_marks, _drop_accents)
    if spec["lowercase"]:
        yield _each("Lowercase")


def _drop_accents(text: Characters) -> Characters:
    return text.keep(~_accents()(text.codes))


@functools.cache
def _accents() -> CharacterTable:
    strip = normalizers.BertNormalizer(False, False, True, False).normalize_str
    return table_of(lambda each: unicodedata.category(each)[0] in "ML" and not strip(each))


@functools.cache
def _combining_class(character: str) -> int:
    """0 for a mark that is newer than the library's Unicode."""
    pair = _HIGHEST_MARK + character
    is_known = character == _HIGHEST_MARK or normalizers.NFD().normalize_str(pair) != pair
    return unicodedata.combining(character) * is_known


@functools.cache
def _combining_classes() -> CharacterTable:
    return table_of(lambda each: unicodedata.combining(each) and _combining_class(each))


def _order_marks(text: Characters) -> Characters:
    classes = _combining_classes()(text.codes)
    runs = tf.cast(run_numbers((classes == 0) | text.word_starts), tf.float64)
    order = tf.argsort(runs * 256 + tf.cast(classes, tf.float64), stable=True)
    return text._replace(codes=tf.gather(text.codes, order))


@functools.cache
def _composing() -> tuple[CharacterTable, CharacterTable]:
    """The characters that begin a composed one, and those that may join the one before them."""
    split, join = normalizers.NFD().normalize_str, normalizers.NFC().normalize_str
    suspects = (each for each in every_character() if not unicodedata.is_normalized("NFD", each))
    composed = [parts for each in suspects if (parts := split(each))[1:] and join(parts) == each]
    firsts, others = {each[0] for each in composed}, set("".join(each[1:] for each in composed))
    return table_of(firsts.__contains__), table_of(
        lambda each: each in others or bool(unicodedata.combining(each) and _combining_class(each))
    )


def _compose(text: Characters) -> Characters:
    """ICU composes each run that the library could change, and sees nothing newer than that."""
    begins, joins = (table(text.codes) for table in _composing())
    starts = text.word_starts | ~(joins & before(begins | joins, False))
    alone = starts & after(starts, True)
    runs = strings_of(tf.where(alone, _ANY_OTHER, text.codes), starts)
    composed = Characters.of(tensorflow_text.normalize_utf8(runs, "NFC"))
    # The marks that stay apart are a run's last ones.
    lasts, own_lasts = (places(after(each, True)) for each in (starts, composed.word_starts))
    marks = tf.range(tf.size(composed.codes)) + tf.gather(lasts - own_lasts, composed.sections)
    firsts = tf.gather(places(starts), composed.sections)
    kept = text.take(tf.where(composed.word_starts, firsts, marks))
    return kept._replace(codes=tf.where(composed.codes == _ANY_OTHER, kept.codes, composed.codes))


def _replace(spec: dict[str, Any]) -> Stage:
    find, made = finder(spec["pattern"]), Replacements()
    content, nothing = made.number(spec["content"]), made.number("")

    def replace(text: Characters) -> Characters:
        starts, matched = find(text)
        numbers = tf.where(after(starts, True), content, nothing)
        return made.apply(text, tf.where(matched, numbers, 0))

    return replace


def _strip(text: Characters, *, left: bool, right: bool) -> Characters:
    is_space = spaces()(text.codes)
    earlier, later = past_spaces(is_space, text.words)
    outer = ((earlier != text.words) & left) | ((later != text.words) & right)
    return text.keep(~(is_space & outer))

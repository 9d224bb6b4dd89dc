"""The `pre_tokenizer` of tokenizer.json, which cuts a text into words."""

import functools
import unicodedata
from typing import Any

import tensorflow as tf
from tokenizers import pre_tokenizers

from .characters import Characters, before, utf8
from .normalizers import Stage, in_turn, spaces
from .patterns import Finder, Spans, Unsupported, finder
from .tables import CharacterTable, table_of

_SPACE = ord(" ")
_BYTE_LEVEL_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


@functools.cache
def byte_letters() -> list[int]:
    """The character that stands for each byte: itself if it is visible, else one from U+0100 on."""
    spare = iter(range(0x100, 0x200))
    return [
        each if each != _SPACE and chr(each).isprintable() else next(spare) for each in range(256)
    ]


def pre_tokenizer(spec: dict[str, Any] | None) -> Stage:
    match spec:
        case None:
            return in_turn([])
        case {"type": "Sequence"}:
            return in_turn(map(pre_tokenizer, spec["pretokenizers"]))
        case {"type": "BertPreTokenizer"}:
            return in_turn([_at_spaces, _split(_each_of(_cut_out("Punctuation")), "Isolated")])
        case {"type": "WhitespaceSplit"}:
            return _at_spaces
        case {"type": "Whitespace"}:
            return in_turn([_at_spaces, _split(_each_of(word_characters()), "Contiguous")])
        case {"type": "Punctuation"}:
            return _split(_each_of(_cut_out("Punctuation")), spec["behavior"])
        case {"type": "Digits"}:
            behaviour = "Isolated" if spec["individual_digits"] else "Contiguous"
            return _split(_each_of(_cut_out("Digits")), behaviour)
        case {"type": "Split"}:
            return _split(finder(spec["pattern"]), spec["behavior"], invert=spec["invert"])
        case {"type": "Metaspace"}:
            return functools.partial(_metaspace, spec)
        case {"type": "ByteLevel"}:
            words = _split(finder({"Regex": _BYTE_LEVEL_WORDS}), "Isolated")
            stages = [_space_first] * spec["add_prefix_space"] + [words] * spec["use_regex"]
            return in_turn([*stages, _as_bytes])
    raise Unsupported(f"the pre-tokenizer {spec['type']}")


@functools.cache
def word_characters() -> CharacterTable:
    split = pre_tokenizers.Whitespace().pre_tokenize_str
    return table_of(lambda each: len(split(f"a{each}a")) == 1)


@functools.cache
def _cut_out(name: str) -> CharacterTable:
    split = getattr(pre_tokenizers, name)().pre_tokenize_str
    # Sparing it the ideographs, which are most characters.
    return table_of(
        lambda each: (
            unicodedata.east_asian_width(each) + unicodedata.category(each) != "WLo"
            and len(split(f"a{each}")) > 1
        )
    )


def _each_of(table: CharacterTable) -> Finder:
    def spans(text: Characters) -> Spans:
        matched = table(text.codes)
        return Spans(matched | before(matched, True), matched)

    return spans


def _split(find: Finder, behaviour: str, *, invert: bool = False) -> Stage:
    def split(text: Characters) -> Characters:
        starts, matched = find(text)
        matched = ~matched if invert else matched
        follows_match = before(matched, False)
        if behaviour == "Removed":
            return text.cut_before(starts).keep(~matched)
        if behaviour == "MergedWithPrevious":
            return text.cut_before(starts & ~(matched & ~follows_match))
        if behaviour == "MergedWithNext":
            return text.cut_before(starts & ~(follows_match & ~matched))
        return text.cut_before(matched != follows_match if behaviour == "Contiguous" else starts)

    return split


def _at_spaces(text: Characters) -> Characters:
    return _split(_each_of(spaces()), "Removed")(text)


def _metaspace(spec: dict[str, Any], text: Characters) -> Characters:
    mark, scheme = ord(spec["replacement"]), spec["prepend_scheme"]
    text = text._replace(codes=tf.where(text.codes == _SPACE, mark, text.codes))
    wanted = text.origins == 0 if scheme == "first" else scheme == "always"
    text = text.prepend(text.word_starts & (text.codes != mark) & wanted, chr(mark))
    return text.cut_before(text.codes == mark) if spec["split"] else text


def _space_first(text: Characters) -> Characters:
    return text.prepend(text.word_starts & (text.codes != _SPACE), " ")


def _as_bytes(text: Characters) -> Characters:
    parents, values = utf8(text.codes, True)
    return text.take(parents)._replace(codes=tf.gather(byte_letters(), values))

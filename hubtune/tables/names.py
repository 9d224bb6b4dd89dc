"""What people call their columns."""

import re
from collections.abc import Sequence

TEXT = (
    *("text", "sentence", "content", "body", "review", "comment", "message", "utterance", "query"),
    *("question", "tweet", "document", "description", "title", "headline", "input", "phrase"),
    *("texts", "review_text", "comment_text", "tweet_text", "abstract"),
)
HEADING = ("title", "headline")
LABEL = (
    *("label", "class", "category", "intent", "target", "sentiment", "topic", "tag", "y"),
    *("labels", "classes", "categories", "tags", "class_name", "label_name", "label_text"),
    *("class_label", "gold_label"),
)
VALUE = (
    *("score", "value", "rating", "price", "amount", "count", "age", "similarity"),
    *("similarity_score", "relatedness_score"),
)
"""Of a number to learn. They are too common to mark a row as a header."""
IMAGE = (
    *("image", "img", "path", "file", "filename", "file_name", "filepath", "file_path"),
    *("image_path", "img_path", "image_file", "image_name", "image_id", "photo", "picture"),
)
TEXT_PAIRS = (
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
)
SOURCE = (
    *("source", "src", "prompt", "instruction", "input", "question", "body", "article", "abstract"),
    *("document", "dialogue", "text", "content", "description", "inputs", "input_text"),
    *("source_text", "issue_body"),
)
TARGET = (
    *("target", "tgt", "completion", "response", "output", "answer", "summary", "highlights"),
    *("tldr", "title", "headline", "targets", "output_text", "target_text", "issue_title"),
)
_ANSWER = ("output", "response", "answer", "answers", "answers_text", "completion", "target")
SOURCES_AND_TARGETS = (
    (("source",), ("target",)),
    (("prompt",), ("completion",)),
    (("instruction", "input"), _ANSWER),
    (("instruction", "context"), _ANSWER),
    (("question", "context"), _ANSWER),
)
"""Sources with any of their targets settle it, whatever other columns there are."""
INDEX = ("id", "idx", "index", "unnamed_0", "index_level_0")
USUAL = frozenset({*TEXT, *LABEL, *IMAGE, *INDEX, *(name for pair in TEXT_PAIRS for name in pair)})

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")


def plain_name(name: str) -> str:
    """Spells "Image Path ", "image-path" and "image_path" alike."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def is_number(cell: object) -> bool:
    return isinstance(cell, str) and len(cell) < 40 and _NUMBER.fullmatch(cell.strip()) is not None


def positions_of(key: str | int, columns: Sequence[str]) -> list[int]:
    """A number is a position if the table is that wide, and otherwise a name such as 2024."""
    if isinstance(key, int) and key < len(columns):
        return [key]
    name, plain = str(key), plain_name(str(key))
    return (
        [at for at, each in enumerate(columns) if each == name]
        or [at for at, each in enumerate(columns) if plain and plain_name(each) == plain]
        or ([int(name)] if name.isdecimal() and int(name) < len(columns) else [])
    )

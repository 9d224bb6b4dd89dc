"""Prints the ids that transformers gives each chat on standard input, for `benchmarks.chat`."""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer
from transformers import AutoTokenizer

folder, (chats, templates) = Path(sys.argv[1]), json.load(sys.stdin)
as_loaded, as_filed = AutoTokenizer.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
# transformers 5 leaves out a step of SmolLM2's tokenizer.json, which cuts numbers into digits.
published = Tokenizer.from_file(str(folder / "tokenizer.json"))
as_filed.backend_tokenizer.pre_tokenizer = published.pre_tokenizer


def ids(tokenizer, template):
    return [
        tokenizer.apply_chat_template(
            each["messages"], tools=each.get("tools"), chat_template=template, return_dict=False
        )
        for each in chats
    ]


json.dump([[ids(each, one) for each in (as_loaded, as_filed)] for one in templates], sys.stdout)

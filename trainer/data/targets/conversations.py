"""Finds the rows that are one conversation at several of its turns, as `history` often is.

Every answer in a row is trained, so a held-out row must not be the start of a training one.
"""

import json
from collections.abc import Iterator
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from ..collection import Arranged, Ticker

_MOST_ROWS = 100
"""A start that more rows share, or over a fifth of them, is a greeting and no one conversation."""


def conversations(examples: Arranged, ticker: Ticker) -> NDArray[np.uint64]:
    """For each chat, the key of the shortest one that it goes on from, or else its own."""
    hashes, sizes = bytearray(), []
    for start in range(0, len(examples.rows), examples.batch):
        ticker.tick("Comparing chats", start)
        for asked in examples.spool.read("input", examples.rows[start : start + examples.batch]):
            own = [*_prompts(asked)]
            hashes += b"".join(own)
            sizes.append(len(own))
    _, prompts, counts = np.unique(
        np.frombuffer(hashes, "<u8"), return_inverse=True, return_counts=True
    )
    ends = np.cumsum(sizes)
    keys = np.zeros(len(counts), np.uint64)
    keys[prompts[ends - 1]] = examples.keys
    is_link = ((keys > 0) & (counts <= min(_MOST_ROWS, len(sizes) // 5)))[prompts]
    is_link[ends - 1] = True
    links = np.flatnonzero(is_link)
    return np.asarray(keys[prompts[links[links.searchsorted(ends - sizes)]]], np.uint64)


def _prompts(asked: bytes) -> Iterator[bytes]:
    """For each answer, a hash of all that was said before it."""
    said = blake2b(digest_size=8)
    for message in json.loads(asked):
        if message["role"] == "assistant":
            yield said.digest()
        said.update(json.dumps([message["role"], message["content"]]).encode())
    yield said.digest()

"""Seeded texts that tokenizers disagree on: any character, and those that interact."""

import random

SENTENCES = [
    "Where is my card? I ordered it 12 days ago, and it isn't here.",
    "The café's crème brûlée costs £4.50… naïve, no?",
    "Tôi muốn đổi mã PIN của thẻ.",
    "카드가 아직 도착하지 않았어요.",
    "我的银行卡还没有到。カードはまだですか？",  # noqa: RUF001
    "Где моя карта? Straße İstanbul ΣΟΦΟΣ",
    "أين بطاقتي؟ मेरा कार्ड कहाँ है? บัตรของฉันอยู่ที่ไหน",
    "no\u00a0break, soft\u00adhyphen, zero\u200bwidth",
    "\ufb01ne \uff26\uff35\uff2c\uff2c width, x\u00b2, \u00bd, \u2122 and \u2163",
    "def add(a, b):\n    return a + b\n\n\tdone",
    "Thanks 🙂👍🏽 👨‍👩‍👧 🇫🇷!!!",
    "I'LL pay 1234567.89 for it, won't I?",
]
_FRAGMENTS = [
    *(" ", " ", " ", "  ", "   ", "\n", "\r\n", "\n\n", "\t", "\u00a0", "\u3000", "\u2028", "\x85"),
    *("'s", "'LL", "'\u017f", "a", "e", "aaaaaaa", "...", "----", "##", "▁", "0", "2024", "\0"),
    *("\u0301", "\u0323", "\u0345", "\u0308\u0301", "\u302e", "\U0001d165", "\u093c", "\u200d"),
    *("\u1100", "\u1161", "\u11a8", "\uac00", "\u00aa", "\u0600", "\ufe0f", "\ufffd", "\uffff"),
    *("\uff76\uff9e", "\u0130", "\u1e9e", "\ufeff", "\U0010ffff", "x" * 101, "é" * 60),
]
_BLOCKS = [(0, 0x80), (0x80, 0x700), (0x700, 0x3400), (0xA000, 0xD800), (0xF900, 0x20000)]


def hard_texts(seed, count, extra=()):
    """`extra` are more fragments to draw, such as a tokenizer's special tokens."""
    chance = random.Random(seed)
    words = " ".join(SENTENCES).split()

    def fragment():
        kind = chance.random()
        if kind < 0.4:
            return chance.choice([*_FRAGMENTS, *extra])
        if kind < 0.7:
            return chance.choice(words)
        return chr(chance.randrange(*chance.choice([*_BLOCKS, (0xE000, 0x110000)])))

    drawn = ("".join(fragment() for _ in range(chance.randrange(24))) for _ in range(count))
    return ["", " ", *SENTENCES, *drawn]

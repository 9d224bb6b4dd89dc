"""Small tokenizers of the `tokenizers` library, put together as published ones are."""

import json

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as cut

from .hard_texts import SENTENCES
from .hub_references import VOCABULARY_SIZE
from .tiny_data import WORDS

_CORPUS = [*SENTENCES, *[" ".join(WORDS)] * 6, "aaaaaaa ... ---- \0 \uffff"]
_LLAMA_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _trained(model, trainer, specials, size, parts, **options):
    tokenizer = Tokenizer(model)
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    options |= {"vocab_size": size, "special_tokens": specials, "show_progress": False}
    tokenizer.train_from_iterator(_CORPUS, trainer(**options))
    return tokenizer


def _charsmap():
    compiled = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc")
    spec = sentencepiece_model_pb2.NormalizerSpec.FromString(compiled.serialized_normalizer_spec())
    return norm.Precompiled(spec.precompiled_charsmap)


def _with_bytes(tokenizer):
    spec = json.loads(tokenizer.to_str())
    vocabulary, spec["model"]["byte_fallback"] = spec["model"]["vocab"], True
    for name in (f"<0x{value:02X}>" for value in range(256)):
        if isinstance(vocabulary, dict):
            vocabulary[name] = len(vocabulary)
        else:
            vocabulary.append([name, 0.0])
    return Tokenizer.from_str(json.dumps(spec))


def bert(size=VOCABULARY_SIZE, **options):
    parts = {
        "normalizer": norm.BertNormalizer(**options),
        "pre_tokenizer": cut.BertPreTokenizer(),
        "post_processor": processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
        "decoder": decoders.WordPiece(cleanup=False),
    }
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    return _trained(models.WordPiece(), trainers.WordPieceTrainer, specials, size, parts)


def cased_bert(size):
    return bert(size, lowercase=False)


def _byte_level(size, specials, **parts):
    parts |= {"decoder": decoders.ByteLevel()}
    alphabet = cut.ByteLevel.alphabet()
    return _trained(
        models.BPE(), trainers.BpeTrainer, specials, size, parts, initial_alphabet=alphabet
    )


def roberta(size=VOCABULARY_SIZE):
    return _byte_level(
        size,
        ["<s>", "<pad>", "</s>", AddedToken("<mask>", lstrip=True)],
        pre_tokenizer=cut.ByteLevel(add_prefix_space=False),
        post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 0), True, False),
    )


def llama(size=VOCABULARY_SIZE):
    """With Qwen's NFC, and ModernBERT's tokens for runs of spaces."""
    stages = [cut.Split(Regex(_LLAMA_WORDS), "isolated"), cut.ByteLevel(False, use_regex=False)]
    specials = ["<|end|>", "<|im_start|>", "<|im_end|>"]
    tokenizer = _byte_level(
        size - 2, specials, normalizer=norm.NFC(), pre_tokenizer=cut.Sequence(stages)
    )
    tokenizer.model.ignore_merges = True
    tokenizer.add_tokens(["   ", "  "])
    return tokenizer


def mistral(size):
    """Byte pairs over the whole text, which fall back on bytes."""
    steps = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()
    parts = {
        "normalizer": norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
        "decoder": decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)]),
    }
    model = models.BPE(unk_token="<unk>", fuse_unk=True)
    return _with_bytes(_trained(model, trainers.BpeTrainer, ["<unk>", "<s>"], size, parts))


def _unigram(size, specials, **parts):
    parts = {"pre_tokenizer": cut.Metaspace(), "decoder": decoders.Metaspace()} | parts
    return _trained(
        models.Unigram(), trainers.UnigramTrainer, specials, size, parts, unk_token="<unk>"
    )


def xlm_roberta(size=VOCABULARY_SIZE):
    return _unigram(
        size,
        ["<s>", "<pad>", "</s>", "<unk>"],
        normalizer=_charsmap(),
        pre_tokenizer=cut.Sequence([cut.WhitespaceSplit(), cut.Metaspace()]),
        post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 0), False),
    )


def t5(size=VOCABULARY_SIZE):
    extra = AddedToken("<extra_id_0>", single_word=True, lstrip=True, rstrip=True)
    return _unigram(
        size,
        ["<pad>", "</s>", "<unk>", extra],
        normalizer=norm.Sequence([_charsmap(), norm.Replace(Regex(" {2,}"), " ")]),
        post_processor=processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", [("</s>", 1)]),
    )


def other_unigram(size):
    """The parts that the others do without."""
    stages = [norm.Nmt(), norm.NFKD(), norm.StripAccents(), norm.Lowercase(), norm.Strip()]
    cuts = [
        cut.Metaspace(prepend_scheme="first"),
        cut.Digits(),
        cut.Punctuation("merged_with_next"),
    ]
    parts = {"normalizer": norm.Sequence(stages), "pre_tokenizer": cut.Sequence(cuts)}
    return _with_bytes(_unigram(size, ["<unk>", "<s>"], **parts))


def other_byte_pair(size):
    cuts = [cut.Whitespace(), cut.Split("a", "merged_with_previous"), cut.Digits(True)]
    parts = {"normalizer": norm.NFKC(), "pre_tokenizer": cut.Sequence(cuts)}
    model = models.BPE(unk_token="<unk>", fuse_unk=True)
    return _trained(model, trainers.BpeTrainer, ["<unk>"], size, parts)

"""A checkpoint's tokenizer files, as a tokenizer of the `tokenizers` library."""

import re
from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as cutters

from ..json_files import read_json
from .patterns import Unsupported

_SENTENCEPIECE_FILES = ("spm.model", "spiece.model", "sentencepiece.bpe.model")
_BERT_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_CONVENTIONAL = re.compile(
    "(((Distil)?Bert|Electra|MPNet|(XLM)?Roberta|Bart|GPT2|M?T5|DebertaV2|Tapas)Tokenizer(Fast)?)?"
)
_FAIRSEQ_TOKENS = ("<s>", "<pad>", "</s>", "<unk>")
_FAIRSEQ_MODELS = ("roberta", "xlm-roberta", "bart", "mpnet")
_USUAL_SPECIALS = (
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<mask>", "<|endoftext|>"),
    *_FAIRSEQ_TOKENS,
)


def read_settings(folder: Path) -> dict[str, Any]:
    """tokenizer_config.json, with each named token as a plain string."""
    both = read_json(folder / "special_tokens_map.json") | read_json(
        folder / "tokenizer_config.json"
    )
    return {
        name: value["content"] if name.endswith("_token") and isinstance(value, dict) else value
        for name, value in both.items()
    }


def read_tokenizer(folder: Path) -> Tokenizer:
    settings = read_settings(folder)
    if (folder / "tokenizer.json").is_file():
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    else:
        tokenizer = _from_vocabulary(folder, settings)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # As in transformers, tokenizer_config.json has the last word on these.
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for name in _BERT_OPTIONS.keys() & settings.keys():
            setattr(tokenizer.normalizer, _BERT_OPTIONS[name], settings[name])
    if isinstance(tokenizer.pre_tokenizer, cutters.ByteLevel) and "add_prefix_space" in settings:
        tokenizer.pre_tokenizer.add_prefix_space = bool(settings["add_prefix_space"])
    if read_json(folder / "sentence_bert_config.json").get("do_lower_case"):
        stages = [normalizers.Lowercase(), tokenizer.normalizer or normalizers.Sequence([])]
        tokenizer.normalizer = normalizers.Sequence(stages)
    _add_listed_tokens(tokenizer, folder, settings)
    return tokenizer


def _add_listed_tokens(tokenizer: Tokenizer, folder: Path, settings: dict[str, Any]) -> None:
    listed = {n: {"content": each} for each, n in read_json(folder / "added_tokens.json").items()}
    listed |= {int(n): each for n, each in settings.get("added_tokens_decoder", {}).items()}
    for number in sorted(listed.keys() - tokenizer.get_added_tokens_decoder().keys()):
        tokenizer.add_tokens([AddedToken(**listed[number])])
        if tokenizer.token_to_id(content := listed[number]["content"]) != number:
            raise Unsupported(f"the added token {content!r}, whose number does not follow on")


def _from_vocabulary(folder: Path, settings: dict[str, Any]) -> Tokenizer:
    """Older checkpoints leave the rest to the convention of their architecture."""
    architecture = read_json(folder / "config.json").get("model_type")
    named = settings.get("tokenizer_class") or ""
    if architecture == "camembert" or not _CONVENTIONAL.fullmatch(named):
        raise Unsupported(f"no tokenizer.json, and the class {named or architecture}")
    if (folder / "vocab.txt").is_file():
        unknown = settings.get("unk_token") or "[UNK]"
        tokenizer = Tokenizer(
            models.WordPiece.from_file(str(folder / "vocab.txt"), unk_token=unknown)
        )
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = cutters.BertPreTokenizer()
    elif (folder / "vocab.json").is_file() and (folder / "merges.txt").is_file():
        files = str(folder / "vocab.json"), str(folder / "merges.txt")
        tokenizer = Tokenizer(models.BPE.from_file(*files))
        tokenizer.pre_tokenizer = cutters.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    elif found := [folder / name for name in _SENTENCEPIECE_FILES if (folder / name).is_file()]:
        tokenizer = _from_sentencepiece(found[0], settings, architecture in _FAIRSEQ_MODELS)
    else:
        raise FileNotFoundError
    ids = {each: tokenizer.token_to_id(each) for each in _USUAL_SPECIALS}
    specials = {each: (each, number) for each, number in ids.items() if number is not None}
    tokenizer.add_special_tokens(
        [AddedToken(each, lstrip=each == "<mask>", normalized=False) for each in specials]
    )
    if architecture in _FAIRSEQ_MODELS:
        ends = specials["</s>"], specials["<s>"]
        tokenizer.post_processor = processors.RobertaProcessing(*ends, add_prefix_space=False)
    elif architecture == "t5":
        tokenizer.post_processor = processors.TemplateProcessing(
            "$A </s>", "$A </s> $B </s>", [specials["</s>"]]
        )
    elif "[CLS]" in specials:
        tokenizer.post_processor = processors.BertProcessing(specials["[SEP]"], specials["[CLS]"])
    return tokenizer


def _from_sentencepiece(path: Path, settings: dict[str, Any], is_fairseq: bool) -> Tokenizer:
    proto = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())
    trained = proto.trainer_spec
    if trained.model_type != trained.UNIGRAM:
        raise Unsupported(f"{path.name}, which is no Unigram model, and no tokenizer.json")
    pieces, unknown = [(each.piece, each.score) for each in proto.pieces], trained.unk_id
    if is_fairseq:  # It numbers the special tokens in its own way.
        pieces = [*((each, 0.0) for each in _FAIRSEQ_TOKENS), *pieces[3:], ("<mask>", 0.0)]
        unknown = _FAIRSEQ_TOKENS.index("<unk>")
    tokenizer = Tokenizer(models.Unigram(pieces, unknown, trained.byte_fallback))
    stages: list[Any] = [normalizers.Lowercase()] if settings.get("do_lower_case") else []
    if charsmap := proto.normalizer_spec.precompiled_charsmap:
        stages.append(normalizers.Precompiled(charsmap))
    stages += [normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")]
    tokenizer.normalizer = normalizers.Sequence(stages)
    tokenizer.pre_tokenizer, tokenizer.decoder = cutters.Metaspace(), decoders.Metaspace()
    return tokenizer

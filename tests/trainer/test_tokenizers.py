import json

import pytest
import sentencepiece
from tokenizers import Regex, pre_tokenizers

from tests.support import tiny_tokenizers
from tests.support.hard_texts import SENTENCES

KINDS = ["bert", "cased_bert", "roberta", "llama", "mistral", "xlm_roberta", "t5"]
KINDS += ["other_unigram", "other_byte_pair"]
QUICK = ("bert", "roberta", "xlm_roberta")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name not in QUICK)) for name in KINDS]
)
def test_any_text_gets_the_librarys_ids_in_training_and_once_reloaded(forks, tmp_path, name):
    found = forks.call("tests.trainer.tokenizers_in_fork:differences", name, tmp_path, 1500)

    assert {name: cases for name, cases in found.items() if cases} == {}


def ids_of(forks, folder, texts=SENTENCES, **config):
    (folder / "config.json").write_text(json.dumps(config))
    return forks.call("tests.trainer.tokenizers_in_fork:ids_of", folder, texts)


@pytest.mark.parametrize(("name", "model_type"), [("cased_bert", "bert"), ("roberta", "roberta")])
def test_a_vocabulary_without_tokenizer_json_is_enough(forks, tmp_path, name, model_type):
    library = getattr(tiny_tokenizers, name)(900)
    library.model.save(str(tmp_path))
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')

    ids = ids_of(forks, tmp_path, model_type=model_type)

    assert ids == [each.ids for each in library.encode_batch(SENTENCES)]


def test_a_sentencepiece_model_is_enough(forks, tmp_path):
    texts = SENTENCES[:6]
    with (tmp_path / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts), model_writer=file, vocab_size=150, hard_vocab_limit=False
        )
    processor = sentencepiece.SentencePieceProcessor(str(tmp_path / "spiece.model"))

    assert ids_of(forks, tmp_path, texts, model_type="t5") == processor.encode(texts, add_eos=True)


def test_what_cannot_be_matched_is_refused_by_name(forks, tmp_path):
    assert "has no tokenizer" in ids_of(forks, tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    assert "BertJapaneseTokenizer" in ids_of(forks, tmp_path)
    library = tiny_tokenizers.roberta()
    library.pre_tokenizer = pre_tokenizers.Split(Regex("a(?=b)"), "isolated")
    library.save(str(tmp_path / "tokenizer.json"))

    assert "the pattern 'a(?=b)'" in ids_of(forks, tmp_path)

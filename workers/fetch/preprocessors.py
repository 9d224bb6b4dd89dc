"""The preprocessing model that belongs to a published BERT-style encoder."""

import re

_UNCASED = "tensorflow/bert_en_uncased_preprocess/3"
_MULTILINGUAL = "google/universal-sentence-encoder-cmlm/multilingual-preprocess/2"
_ON_TF_HUB = {
    r"tensorflow/(small_bert/)?(mobile|lam)?bert_en_(wwm_)?uncased_L-[^/]+": _UNCASED,
    r"tensorflow/talkheads_ggelu_bert_en_\w+": _UNCASED,
    r"google/electra_(small|base|large)": _UNCASED,
    r"google/experts/bert/(pubmed|wiki_books)(/[a-z]\w*)?": _UNCASED,
    r"google/universal-sentence-encoder-cmlm/en-(base|large)": _UNCASED,
    r"tensorflow/bert_en_(wwm_)?cased_L-[^/]+": "tensorflow/bert_en_cased_preprocess/3",
    r"tensorflow/bert_multi_cased_L-[^/]+": "tensorflow/bert_multi_cased_preprocess/3",
    r"tensorflow/bert_zh_L-[^/]+": "tensorflow/bert_zh_preprocess/3",
    r"tensorflow/albert_en_(base|x*large)": "tensorflow/albert_en_preprocess/3",
    r"google/universal-sentence-encoder-cmlm/multilingual-base(-br)?": _MULTILINGUAL,
    r"google/LaBSE": _MULTILINGUAL,
}
_KAGGLE_UNCASED = "tensorflow/bert/tensorFlow2/en-uncased-preprocess/3"
_ON_KAGGLE = {
    r"tensorflow/bert/tensorflow2/(bert-)?en-(wwm-)?uncased-l-[^/]+": _KAGGLE_UNCASED,
    r"google/universal-sentence-encoder/tensorflow2/cmlm-en-(base|large)": _KAGGLE_UNCASED,
    r"tensorflow/bert/tensorflow2/(?:bert-)?(en|multi)-(?:wwm-)?cased-l-[^/]+": (
        r"tensorflow/bert/tensorFlow2/\2-cased-preprocess/3"
    ),
    r"tensorflow/bert/tensorflow2/zh-l-[^/]+": "tensorflow/bert/tensorFlow2/zh-preprocess/3",
    r"tensorflow/albert/tensorflow2/en-(base|x*large)": (
        "tensorflow/albert/tensorFlow2/en-preprocess/3"
    ),
}


def preprocessor_for(handle: str) -> str | None:
    """Its handle on the same hub or mirror, or None when `handle` is no known encoder."""
    for encoder, preprocessor in (_ON_TF_HUB | _ON_KAGGLE).items():
        if match := re.fullmatch(rf"(.*/){encoder}(/\d+)?/?", handle, re.IGNORECASE):
            return match.expand(rf"\g<1>{preprocessor}")
    return None

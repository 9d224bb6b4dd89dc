"""The labellers' graphs, with logits that are made up and so need no training."""

import random
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tensorflow as tf

from hubtune.trainer.data.entities.tags import Entity
from hubtune.trainer.data.examples import Split
from hubtune.trainer.data.passages.answers import KINDS, Answer
from hubtune.trainer.data.table_questions.answers import matched
from hubtune.trainer.models.model import ModelRequest
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.tasks.answering.codec import PassageCodec
from hubtune.trainer.tasks.answering.codec import Question as OnPassage
from hubtune.trainer.tasks.answering.scores import scores_of
from hubtune.trainer.tasks.entities.codec import EntityCodec, Tagged
from hubtune.trainer.tasks.entities.network import TagNetwork
from hubtune.trainer.tasks.entities.scores import score as score_entities
from hubtune.trainer.tasks.labelling.asking import Answered
from hubtune.trainer.tasks.labelling.codec import Limits, as_arrays, fed_type
from hubtune.trainer.tasks.table_answering.choices import Choices
from hubtune.trainer.tasks.table_answering.codec import Question, TableCodec
from hubtune.trainer.tasks.table_answering.encoding import PLACES
from hubtune.trainer.tasks.table_answering.network import TableNetwork
from hubtune.trainer.tasks.table_answering.numbers import values_of
from hubtune.trainer.tokenizing.tokenizer import Tokenizer
from tests.support import tiny_tokenizers
from tests.support.hard_texts import SENTENCES, hard_texts

SURE = 30.0


def _codec(kind, tokenizer, limits, classes=()):
    model = SimpleNamespace(tokenizer=Tokenizer(getattr(tiny_tokenizers, tokenizer)()))
    return kind(model, limits, classes)


def _decoded(codec, examples, logits_for):
    inputs = codec.tensors(examples)
    tensors = codec.windows(inputs)
    windows = as_arrays(tensors)
    logits = logits_for(windows | codec.targets(examples, windows, Counter()))
    outputs = codec.decode(inputs, tensors, tf.constant(logits, tf.float32))
    return codec.predictions(as_arrays(outputs)), len(windows["owner"])


def _planted(count):
    """Hard texts, each with one word of some script somewhere in it."""
    chance, texts = random.Random(0), hard_texts(1, 2 * count)
    words = [
        "crème",
        "cre\u0300me\u0301",
        "银行卡",
        "🙂👍🏽",
        "카드가",
        "4.50",
        "Straße",
        "soup rain",
    ]
    for _ in range(count):
        start, word = f"{chance.choice(texts)} {chance.choice(SENTENCES)} ", chance.choice(words)
        yield f"{start}{word} {chance.choice(texts)}", len(start), len(start) + len(word)


def round_trips(tokenizer):
    """What comes back when the logits are the targets themselves, and when they are noise."""
    noise, planted = np.random.default_rng(0), [*_planted(150)]
    passages = _codec(PassageCodec, tokenizer, Limits(48, 20), KINDS)
    answers = [Answer("span", [], (start, end)) for _, start, end in planted]
    answers[:3] = Answer("no answer", []), Answer("yes", []), Answer("no", [], answers[2].span)
    questions = [
        OnPassage("a", text, [], own) for (text, *_), own in zip(planted, answers, strict=True)
    ]

    def span_logits(known):
        edges = np.stack([known["is_start"], known["is_end"]], axis=-1)
        return SURE * np.concatenate([edges, np.eye(3)[known["kind"]]], axis=-1)

    def noisy(width):
        return lambda known: noise.normal(size=[*known["token_ids"].shape, width])

    entities = _codec(EntityCodec, tokenizer, Limits(24), ["a", "b"])
    tagged = [Tagged(text, [Entity(start, end, "b")]) for text, start, end in planted]
    found, windows = _decoded(passages, questions, span_logits)
    return {
        "planted": planted,
        "windows": windows,
        "answers": found,
        "noisy answers": _decoded(passages, questions, noisy(5))[0],
        "entities": _decoded(entities, tagged, lambda known: SURE * np.eye(5)[known["tag"]])[0],
        "noisy entities": _decoded(entities, tagged, noisy(5))[0],
    }


def conversation(question, history, max_length):
    """The tokens before the passage, and whether any turn is lost."""
    words = tiny_tokenizers.bert()
    codec = PassageCodec(SimpleNamespace(tokenizer=Tokenizer(words)), Limits(max_length), ())
    windows = as_arrays(codec.windows(codec.tensors([OnPassage(question, "a", history)])))
    ids = windows["token_ids"][windows["turn"] > 0]
    return [*map(words.id_to_token, ids)], windows["loses_turns"][0]


def scores(answers, split, entities):
    """Of answers with their right ones, and of entities in a prepared split's texts."""
    of_answers = [
        scores_of(own, Answer("span", rights, None, False, free)) for own, rights, free in answers
    ]

    def ask(examples):
        marks = (
            [Entity(*one)._asdict() | {"score": 1} for one in entities[each.text]]
            for each in examples
        )
        return [Answered({"entities": each}) for each in marks]

    return of_answers, score_entities(ask, Split(Path(split)), ["LOC", "PER"]).metrics


def tapas(folder, question, grid, previous):
    model = load_model(ModelRequest(Path(folder)))
    network = TableNetwork(model, Path(folder), [], SimpleNamespace(dropout=0, seed=0))
    codec = TableCodec(model, Limits(64), [])
    windows = codec.windows(codec.tensors([Question(question, grid, previous)]))
    choices = Choices(windows, network.logits(windows))
    return {
        "ids": windows["token_ids"].numpy()[0],
        "types": [windows[name].numpy()[0] for name in ("segment_ids", *PLACES)],
        "cells": choices.cells.numpy()[0],
        "columns": choices.columns[choices.is_header].numpy(),
        "operations": choices.operations.numpy()[0],
    }


def tables(texts, grid, questions, long_grid, long_question):
    """Numbers in texts; what free logits learn from answers alone; and a long table's window."""
    values = values_of(tf.constant(texts))
    codec = _codec(TableCodec, "bert", Limits(96))
    examples = [Question("a", grid, [], (), matched([each], grid)) for each in questions]
    inputs = codec.tensors(examples)
    windows = codec.windows(inputs)
    known = as_arrays(windows) | codec.targets(examples, as_arrays(windows), Counter())
    fed = {name: tf.constant(known[name].astype(fed_type(t))) for name, t in codec.columns.items()}
    logits = tf.Variable(tf.zeros([*known["row"].shape, 8]))

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(TableNetwork.losses(fed, logits * 1)[0])
        logits.assign_sub(0.3 * tape.gradient(loss, logits))

    for _ in range(600):
        step()
    tally = Counter()
    last, middle = (matched([long_grid[at][1]], long_grid) for at in (-20, -40))
    asked = [Question(long_question, long_grid, [], (), each) for each in (last, middle)]
    cut = as_arrays(codec.windows(codec.tensors(asked)))
    codec.targets(asked, cut, tally)
    return {
        "values": tf.where(values.is_number | values.is_date, values.values, -1).numpy(),
        "learnt": codec.predictions(as_arrays(codec.decode(inputs, windows, logits))),
        "kept": sorted({*(cut["table_row"][0] - 1).tolist()} - {-1}),
        "width": cut["row"].shape[1],
        "tally": tally,
    }


def tag_head(folder, classes):
    start = TagNetwork.start(load_model(ModelRequest(Path(folder))), Path(folder), classes, 0)
    return start.is_fitted, start.arrays["bias"]

"""Chats as a job renders them, and a sampler's draws."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from hubtune.chats import read_chat
from hubtune.errors import Refusal
from hubtune.reports import Resolved
from hubtune.trainer.models.language.chat_format import ChatFormat
from hubtune.trainer.models.language.chat_template import ChatTemplate
from hubtune.trainer.models.language.model import PAD
from hubtune.trainer.models.language.sampling import Sampler
from hubtune.trainer.models.language.wording import CheckpointWording
from hubtune.trainer.models.model import ModelRequest
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.tasks.generation.declaration import CHAT_DECLARATION
from hubtune.trainer.tasks.generation.forms import form_of


def rendered(folder, rows):
    """For each row, its tokens and marks, or else why it has none."""
    wording = CheckpointWording(Path(folder), {}, is_causal=True)

    def one(row):
        chats = ChatFormat(wording.template, wording.library, row.pop("max_length", 2000))
        try:
            return chats.example(read_chat(**row), wording.end)._asdict()
        except ValueError as error:
            return str(error)

    return [*map(one, rows)]


def refusals(templates):
    def refusal(source):
        try:
            return ChatTemplate({"default": source}, {}).turn
        except Refusal as error:
            return error.message

    return [*map(refusal, templates)]


def losses(folder, ids, trained):
    """Of a padded batch, and from all the logits of one row at a time."""
    model, plain = load_model(ModelRequest(Path(folder))), []
    for own_ids, own_marks in zip(ids, trained, strict=True):
        chances = tf.nn.log_softmax(model.logits(model.states(tf.constant([own_ids])))[0]).numpy()
        places = np.flatnonzero(own_marks)
        plain.append([-sum(chances[at - 1, own_ids[at]] for at in places), len(places)])
    padded = tf.ragged.constant(ids).to_tensor(PAD), tf.ragged.constant(trained).to_tensor(False)
    return [tf.function(model.chat_losses, autograph=False)(*padded).numpy(), np.array(plain)]


def in_precision(folder, precision):
    """A chat's loss and the first token of a reply."""
    model = load_model(ModelRequest(Path(folder), precision=precision))

    @tf.function(autograph=False)
    def run(ids):
        return model.chat_losses(ids, ids > 9)[0, 0], model.generate(ids, 2)[0, 0]

    return [each.numpy() for each in run(tf.range(7, 19)[None])]


def shares_drawn(chances, temperature, top_p, draws):
    """Half of the draws differ by their seed, and half by their place in the reply."""
    numbers = tf.range(draws)
    sampler = Sampler(
        tf.fill([draws], temperature),
        tf.fill([draws], top_p),
        numbers,
        tf.cast(numbers * (numbers % 2), tf.int64),
    )
    logits = tf.tile(tf.math.log([chances]), [draws, 1])
    picked = tf.function(sampler.pick, autograph=False)(logits, numbers * (1 - numbers % 2))
    return np.bincount(picked, minlength=len(chances)) / draws


def room_for_a_prompt(folder):
    """The model's positions, and what is left of them beside a short reply and the longest."""
    model = load_model(ModelRequest(Path(folder)))
    most = model.positions - 1
    usual = {"task": "text_to_text", "declaration": CHAT_DECLARATION, "max_length": most}
    jobs = (Resolved.model_construct(**usual, max_target_length=each) for each in (4, most))
    return model.positions, *(form_of(model, each).about().chat_length for each in jobs)

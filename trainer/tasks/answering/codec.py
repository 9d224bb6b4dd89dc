"""Questions on passages as windows, and the best answer over all of a passage's windows."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from ...data.examples import Split
from ...data.passages.answers import KINDS, NO, NO_ANSWER, SPAN, YES, Answer
from ...models.model import Tensors
from ...training.batches import Rows
from ...weights import Arrays
from ..instances import HARD_TEXTS, lengthened
from ..labelling.codec import TOKEN_COLUMNS, Codec, Prediction
from ..labelling.network import IMPOSSIBLE
from ..labelling.windows import Texts, framing_tokens, in_windows, packed, repeated, tokens_of
from .network import EARLIER, LATEST, log_chances


class Question(NamedTuple):
    text: str
    passage: str
    history: list[tuple[str, str]]
    answer: Answer = Answer(NO_ANSWER, [])


class PassageCodec(Codec[Question]):
    inputs: ClassVar[dict[str, tf.TensorSpec]] = {
        name: tf.TensorSpec([None], tf.string, name) for name in ("question", "context", "history")
    }
    columns: ClassVar[dict[str, type[np.generic]]] = {
        **TOKEN_COLUMNS,
        **dict.fromkeys(("turn", "kind"), np.uint8),
        **dict.fromkeys(("in_passage", "is_start", "is_end", "has_kind"), np.bool_),
    }
    bulk = "input_context"
    optional_inputs = ("turns",)

    @staticmethod
    def read(split: Split, rows: Rows) -> list[Question]:
        fields = (split.read(name, rows) for name in ("input", "input_context", "input_history"))
        return [
            Question(text.decode(), passage.decode(), json.loads(history), Answer(*json.loads(own)))
            for text, passage, history, own in zip(*fields, split.read("answer", rows), strict=True)
        ]

    @staticmethod
    def extent(example: Question) -> tuple[int, ...]:
        return (len(example.passage) + len(example.text),)

    @staticmethod
    def values(examples: Sequence[Question]) -> dict[str, Any]:
        return {
            "question": [each.text for each in examples],
            "context": [each.passage for each in examples],
            "history": [
                " ".join(part for turn in each.history[::-1] for part in turn if part)
                for each in examples
            ],
        }

    @staticmethod
    def instances(examples: Sequence[Question]) -> list[Any]:
        passages = [*HARD_TEXTS[:-1], lengthened([each.passage for each in examples])]
        return [
            {
                "question": each.text,
                "context": each.passage,
                "history": [{"question": asked, "answer": said} for asked, said in each.history],
            }
            for each in [*examples, *(examples[0]._replace(passage=x) for x in passages)]
        ]

    def derived_columns(self, inputs: Tensors) -> Tensors:
        """Without `turns`, all up to the first separator is the question."""
        layout, ids = self.tokenizer.layout(2), inputs["input_ids"]
        first = [part.segment for part in layout].index(0)
        has_begun = tf.range(tf.shape(ids)[1]) >= first
        has_ended = tf.cumsum(tf.cast(has_begun & (ids == layout[first + 1].id), tf.int32), 1) > 0
        plain = LATEST * tf.cast(has_begun & ~has_ended, tf.int32)
        given = tf.cast(inputs["turns"], tf.int32)
        return {"turn": given + plain * tf.cast(tf.reduce_max(given) == 0, tf.int32)}

    def encode(self, inputs: Tensors) -> Tensors:
        tokenizer, width = self.tokenizer, self.limits.max_length
        question_limit, history_limit = width // 4, width // 8
        whole = tokenizer.ids(inputs["question"], question_limit + 1)
        said = tokenizer.whole(inputs["history"])
        every_turn = tf.RaggedTensor.from_value_rowids(
            said.ids, tf.cast(said.sections, tf.int64), whole.nrows(), validate=False
        )
        asked, earlier = whole[:, :question_limit], every_turn[:, :history_limit]
        taken = tf.cast(asked.row_lengths() + earlier.row_lengths(), tf.int32)
        room = width - framing_tokens(tokenizer, 2) - taken
        owners, passage = in_windows(tokens_of(tokenizer, inputs["context"]), room)
        passage.columns["in_passage"] = passage.columns["ends"] > 0
        # A model that was tuned on single questions answers whichever one comes first.
        first = [repeated(asked, owners, turn=LATEST), repeated(earlier, owners, turn=EARLIER)]
        return packed(tokenizer, [first, [passage]], tf.size(owners)) | {
            "owner": owners,
            "truncated": whole.row_lengths() > question_limit,
            "loses_turns": every_turn.row_lengths() > history_limit,
        }

    def targets(self, examples: Sequence[Question], windows: Arrays, tally: Counter[str]) -> Arrays:
        owners, starts, ends = windows["owner"], windows["starts"], windows["ends"]
        spans = np.array([each.answer.span or (0, 0) for each in examples])[owners]
        inside = windows["in_passage"] & (ends > spans[:, :1]) & (starts < spans[:, 1:])
        sizes = inside.sum(axis=1)
        whole = np.bincount(owners, (inside & windows["is_central"]).sum(axis=1), len(examples))
        holds = (sizes > 0) & (sizes == whole[owners])
        kinds = np.array([KINDS.index(each.answer.kind) for each in examples])[owners]
        is_yes_or_no = np.isin(kinds, [KINDS.index(YES), KINDS.index(NO)])

        # A window that lacks the answer points at its first token.
        places = np.arange(starts.shape[1])
        first = np.where(holds, inside.argmax(axis=1), 0)
        last = np.where(holds, places[-1] - inside[:, ::-1].argmax(axis=1), 0)
        is_held = np.bincount(owners, holds, len(examples)) > 0
        has_span = np.where(is_held[owners], True, ~is_yes_or_no & (sizes == 0))[:, None]
        has_kind = (holds | ~is_held[owners]) & bool({YES, NO} & {*self.classes})

        is_said = np.array([e.answer.kind == SPAN and not e.answer.is_evidence for e in examples])
        lengths = (last - first + 1)[holds & is_said[owners]]
        tally["longest answer"] = max(tally["longest answer"], int(lengths.max(initial=0)))
        too_long = whole > (self.limits.max_target_length or np.inf)
        tally["answer"] += int((is_said & (~is_held | too_long)).sum())
        tally["question"] += int(windows["truncated"].sum())
        tally["conversation"] += int(windows["loses_turns"].sum())
        return {
            "is_start": has_span & (places == first[:, None]),
            "is_end": has_span & (places == last[:, None]),
            "kind": np.broadcast_to(np.where(is_yes_or_no, kinds, 0)[:, None], starts.shape),
            "has_kind": np.broadcast_to(has_kind[:, None], starts.shape),
        }

    def decode(self, inputs: Tensors, windows: Tensors, logits: tf.Tensor) -> Tensors:
        owners, count = windows["owner"], tf.size(inputs["question"])
        starts, ends, kinds = log_chances(windows, logits)
        first, last, fit = self._best_spans(starts, ends, windows["in_passage"])
        best = tf.math.unsorted_segment_max(fit, owners, count)
        numbers = tf.where(
            fit == tf.gather(best, owners), tf.range(tf.size(owners)), tf.size(owners)
        )
        chosen = tf.math.unsorted_segment_min(numbers, owners, count)
        start, end = (
            tf.gather(tf.gather(windows[name], at, batch_dims=1), chosen)
            for name, at in (("starts", first), ("ends", last))
        )

        # There is no answer only if every window says so.
        nothing = tf.math.unsorted_segment_min(starts[:, 0] + ends[:, 0], owners, count)
        is_none = (best <= IMPOSSIBLE) | (nothing > best) & (NO_ANSWER in self.classes)
        barred = [0.0 if kind in (SPAN, *self.classes) else IMPOSSIBLE for kind in (SPAN, YES, NO)]
        picks, yes, no = tf.unstack(tf.nn.softmax(tf.gather(kinds, chosen) + barred), 3, axis=1)
        is_word = (yes + no > picks) | (
            SPAN not in self.classes and bool({YES, NO} & {*self.classes})
        )
        is_span = ~is_word & ~is_none
        start, end = tf.where(is_span, start, 0), tf.where(is_span, end, 0)
        quoted = Texts(inputs["context"]).slices(tf.range(count), start, end)
        return {
            "answer": tf.where(is_word, tf.where(yes >= no, YES, NO), quoted),
            "start": tf.where(is_span, start, -1),
            "end": tf.where(is_span, end, -1),
            "score": tf.where(
                is_word, tf.maximum(yes, no), picks * tf.exp(tf.where(is_none, nothing, best))
            ),
            "truncated": windows["truncated"],
        }

    def _best_spans(
        self, starts: tf.Tensor, ends: tf.Tensor, allowed: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        """Each window's first and last token, and the log of their probability."""
        longest = min(self.limits.max_target_length or 1, self.limits.max_length)
        starts, ends = (tf.where(allowed, each, IMPOSSIBLE) for each in (starts, ends))
        padded = tf.pad(ends, [[0, 0], [0, longest - 1]], constant_values=IMPOSSIBLE)
        fits = starts + tf.nn.max_pool1d(padded[..., None], longest, 1, "VALID")[..., 0]
        first = tf.argmax(fits, axis=1, output_type=tf.int32)
        ahead = tf.range(tf.shape(ends)[1]) - first[:, None]
        in_reach = tf.where((ahead >= 0) & (ahead < longest), ends, 2 * IMPOSSIBLE)
        return first, tf.argmax(in_reach, axis=1, output_type=tf.int32), tf.reduce_max(fits, axis=1)

    @staticmethod
    def predictions(outputs: Arrays) -> list[Prediction]:
        return [
            {
                "answer": outputs["answer"][at].decode(),
                **{n: int(outputs[n][at]) if start >= 0 else None for n in ("start", "end")},
                "score": float(outputs["score"][at]),
                **({"truncated": True} if outputs["truncated"][at] else {}),
            }
            for at, start in enumerate(outputs["start"])
        ]

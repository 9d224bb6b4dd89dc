"""From logits to the choice of a column, its cells and an operation, and to that choice's loss.

All of it is by window and token, so no shape depends on a table's: a cell's figure is at each of
its tokens, and a column's at each of its cells.
"""

import tensorflow as tf

from ...models.model import Tensors
from ..labelling.network import IMPOSSIBLE

OPERATIONS = ("none", "sum", "average", "count")
"""In TAPAS's order."""
NONE, SUM, AVERAGE, COUNT = range(4)
CELL, COLUMN, ROW, HEADER = range(4)
"""A token's logits. The operations' follow."""
NOT_PICKED, PICKED, PERHAPS_PICKED = range(3)
_COUNT_TOLERANCE = 0.3
_RELATIVE_TOLERANCE = 0.01


def _totals(values: tf.Tensor, groups: tf.Tensor) -> tf.Tensor:
    """At each token, the sum over its group. A window has fewer groups than tokens."""
    windows, width = tf.unstack(tf.shape(groups))
    numbers = groups + width * tf.range(windows)[:, None]
    return tf.gather(tf.math.unsorted_segment_sum(values, numbers, windows * width), numbers)


def _where(marks: tf.Tensor, values: tf.Tensor | float = 1.0) -> tf.Tensor:
    return tf.cast(marks, tf.float32) * values


class Choices:
    def __init__(self, windows: Tensors, logits: tf.Tensor) -> None:
        self._windows, column, row = windows, windows["column"], windows["row"]
        opens = (column > 0) & (windows["place_in_cell"] == 0)
        self.is_header, self.is_cell = opens & (row == 0), opens & (row > 0)
        """Of the first token of each."""
        cell = tf.where(column > 0, tf.cumsum(tf.cast(opens, tf.int32), axis=1), 0)
        sizes = _totals(tf.ones_like(cell, tf.float32), cell)
        own = [_totals(logits[..., each], cell) / sizes for each in (CELL, COLUMN, ROW, HEADER)]

        width = tf.maximum(tf.reduce_sum(_where(self.is_header), axis=1, keepdims=True), 1)
        self.cells = own[CELL] + _totals(_where(opens, own[ROW]), row) * tf.math.rsqrt(width)
        """Logits, if the cell's column is the one."""
        height = tf.maximum(_totals(_where(opens), column), 1)
        columns = _totals(_where(opens, own[COLUMN]), column) / height + own[HEADER]
        self.columns = tf.nn.log_softmax(tf.where(self.is_header, columns, IMPOSSIBLE))
        """At the headers."""
        self.operations = tf.nn.log_softmax(logits[:, 0, HEADER + 1 :])

    def in_column(self, values: tf.Tensor | float) -> tf.Tensor:
        return _totals(_where(self.is_cell, values), self._windows["column"])

    def losses(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Minus the log of the answer's probability, over every way in which it may come about."""
        ways = [self._by_picking(), *self._by_arithmetic()]
        logs = tf.stack([log for log, _ in ways], axis=-1) + self.columns[..., None]
        possible = tf.stack([can for _, can in ways], axis=-1) & self.is_header[..., None]
        logs = tf.where(possible, logs + self.operations[:, None], IMPOSSIBLE)
        counts = _where(tf.reduce_any(possible, [1, 2]))
        return -tf.reduce_logsumexp(logs, [1, 2]) * counts, counts

    def _by_picking(self) -> tuple[tf.Tensor, tf.Tensor]:
        target = self._windows["picked"]
        picked, left = tf.math.log_sigmoid(self.cells), tf.math.log_sigmoid(-self.cells)
        is_unsure = target == PERHAPS_PICKED
        sure = self.in_column(_where(~is_unsure, tf.where(target == PICKED, picked, left)))
        none_of_them = tf.minimum(self.in_column(_where(is_unsure, left)), -1e-12)
        has_unsure = self.in_column(_where(is_unsure)) > 0
        some = _where(has_unsure, tf.math.log(-tf.math.expm1(none_of_them)))
        return sure + some, self.in_column(_where(target != NOT_PICKED)) > 0

    def _by_arithmetic(self) -> list[tuple[tf.Tensor, tf.Tensor]]:
        """Each result has an expected value and a variance, as each cell is in or out by chance."""
        windows, chance = self._windows, tf.sigmoid(self.cells)
        amount, doubt, is_number = windows["amount"], chance * (1 - chance), windows["is_number"]
        unit = tf.where(amount == 0, 1.0, tf.abs(amount))
        values = tf.clip_by_value(windows["value"] / unit, -1e4, 1e4)
        terms = self.in_column(_where(is_number, chance)) + 1e-3
        total = self.in_column(chance * values)
        spread = self.in_column(_where(is_number, doubt * (values - total / terms) ** 2))

        def near(miss: tf.Tensor, variance: tf.Tensor, tolerance: float) -> tf.Tensor:
            """A Student's t, whose long tails still pull a result that is far off."""
            width = variance + tolerance**2
            return -0.5 * tf.math.log(width / tolerance**2) - 1.5 * tf.math.log1p(miss**2 / width)

        adds_up = windows["has_amount"] & (self.in_column(_where(is_number)) > 0)
        is_count = (amount == tf.round(amount)) & (amount >= 0) & (amount <= self.in_column(1.0))
        wanted, count = amount / unit, tf.where(is_count, amount, 0)
        return [
            (near(total - wanted, self.in_column(doubt * values**2), _RELATIVE_TOLERANCE), adds_up),
            (near(total / terms - wanted, spread / terms**2, _RELATIVE_TOLERANCE), adds_up),
            (
                near(self.in_column(chance) - count, self.in_column(doubt), _COUNT_TOLERANCE),
                windows["has_amount"] & is_count,
            ),
        ]

    def likeliest(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Each window's operation, the first tokens of its cells, and the probability of it all."""
        windows = self._windows
        column = tf.gather(windows["column"], tf.argmax(self.columns, axis=1), batch_dims=1)
        offered = self.is_cell & (windows["column"] == column[:, None])
        operation = tf.argmax(self.operations, axis=1, output_type=tf.int32)
        adds = (operation == SUM) | (operation == AVERAGE)
        has_numbers = tf.reduce_any(offered & windows["is_number"], axis=1)
        operation = tf.where(adds & ~has_numbers, NONE, operation)
        offered &= windows["is_number"] | ~(adds & has_numbers)[:, None]

        best = tf.argmax(tf.where(offered, self.cells, IMPOSSIBLE), axis=1, output_type=tf.int32)
        is_best = tf.range(tf.shape(offered)[1]) == best[:, None]
        picked = offered & ((self.cells > 0) | is_best & (operation != COUNT)[:, None])
        cells = _where(offered, tf.math.log_sigmoid(tf.where(picked, self.cells, -self.cells)))
        log = tf.reduce_sum(cells, axis=1) + tf.reduce_max(self.columns, axis=1)
        return operation, picked, tf.exp(log + tf.gather(self.operations, operation, batch_dims=1))

"""Prepares a classifier's examples: find, read, check, split, write and report."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import ValidateOrder

from . import findings
from .collection import Collection, Item, Ticker
from .examples import write_classes
from .job_data import Piece, PreparedData, find_pieces, placed
from .labelled_columns import Kind
from .labelled_readers import folder_examples, table_examples
from .labelled_search import LabelledSearch
from .wording import listed


def prepare_labelled(
    order: ValidateOrder, kind: Kind, report: Callable[[str], None]
) -> PreparedData:
    """Writes `order.examples_dir`, byte for byte the same for the same input and seed."""
    report("Looking through the data set")
    spec, ticker = order.spec, Ticker(report)
    warnings: list[str] = []
    search = LabelledSearch(spec.columns, kind, warnings)
    pieces = find_pieces(order, search.find, warnings)
    # Every table's columns are settled first, so that a refusal does not wait for a long read.
    streams = [(piece, items) for piece in pieces if (items := _open(piece, search, warnings))]
    roles = search.training_roles
    fields = ["input", "input_pair"] if roles and roles.pair else ["input"]

    order.examples_dir.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=order.examples_dir) as spool:
        with Collection(Path(spool), fields, spec, ticker) as collection:
            for piece, items in streams:
                _gather(collection, piece, items, order, warnings)
        collection.check_skipped()
        classes = findings.in_order(collection.labels)
        examples = collection.arrange(classes)
        where = listed(one.source.name(one.path) for one in pieces if one.split == "train")
        if roles and spec.task is None:
            column = f"{roles.label} of {where}"
            findings.check_labels_are_classes(classes, len(examples.keys), column)
        findings.check_splits(examples, [piece for piece, _ in streams])
        findings.check_classes(examples, classes, where)
        examples.make_splits(spec)
        counts = findings.class_counts(examples, classes)
        warnings += [*findings.class_warnings(counts), *findings.duplicate_warnings(examples)]
        examples.write(order.examples_dir, ticker)
    write_classes(order.examples_dir, classes)

    data = collection.report(examples, warnings)
    data.classes, data.class_counts = classes, counts
    return PreparedData(roles.as_used() if roles else {}, data)


def _open(piece: Piece, search: LabelledSearch, warnings: list[str]) -> Iterator[Item] | None:
    if piece.path.is_dir():
        search.check_folder(piece)
        return folder_examples(piece.path, piece.source, search.kind, warnings)
    opened = search.open(piece)
    return table_examples(*opened) if opened else None


def _gather(
    collection: Collection,
    piece: Piece,
    items: Iterable[Item],
    order: ValidateOrder,
    warnings: list[str],
) -> None:
    for item, split in placed(items, piece, order, warnings):
        collection.add(item, split)
        if len(collection.labels) > order.limits.max_classes:
            raise Refusal(
                ErrorCode.INVALID_LABELS,
                f"By {item.origin} there are more than {order.limits.max_classes:,} classes.",
                param="columns.label",
                hint="Set `columns.label` to the column that holds each example's class, or "
                "raise HUBTUNE_MAX_CLASSES.",
            )

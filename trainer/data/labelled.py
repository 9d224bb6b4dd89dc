"""Prepares a classifier's examples: find, read, check, split, write and report."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import ValidateOrder
from hubtune.reports import DataReport

from . import findings
from .collection import Collection, Example, Ticker
from .examples import write_classes
from .job_data import Piece, find_pieces, replaced_splits
from .labelled_columns import Kind
from .labelled_readers import Item, folder_examples, table_examples
from .labelled_search import LabelledSearch
from .splitting import SplitName
from .wording import counted, listed


@dataclass(frozen=True)
class PreparedData:
    columns: dict[str, Any]
    """As used. Empty for class folders."""
    report: DataReport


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
        classes = _in_order(collection.labels)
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

    return PreparedData(
        roles.as_used() if roles else {},
        DataReport(
            train=len(examples.members("train")),
            validation=len(examples.members("validation")),
            test=len(examples.members("test")),
            skipped=collection.skipped,
            classes=classes,
            class_counts=counts,
            problems=collection.problems,
            warnings=warnings[:100],
        ),
    )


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
    replaced, left_out = replaced_splits(order), 0
    for item in items:
        split: SplitName = piece.split
        if isinstance(item, Example) and item.split and split == "train":
            split = item.split
            if split in replaced:
                left_out += 1
                continue
        collection.add(item, split)
        if len(collection.labels) > order.limits.max_classes:
            raise Refusal(
                ErrorCode.INVALID_LABELS,
                f"By {item.origin} there are more than {order.limits.max_classes:,} classes.",
                param="columns.label",
                hint="Set `columns.label` to the column that holds each example's class.",
            )
    if left_out:
        warnings.append(
            f"Not read: {counted(left_out, 'row')} of {piece.source.name(piece.path)}, marked for "
            "a split that `validation_dataset` or `test_dataset` replaces."
        )


def _in_order(labels: Iterable[str]) -> list[str]:
    """Sorted. Whole numbers go by value, so that the label 10 is output 10."""
    classes = sorted(labels)
    if all(name.removeprefix("-").isdecimal() for name in classes):
        classes.sort(key=int)
    return classes

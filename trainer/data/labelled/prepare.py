"""A classifier's data: class folders, or tables with a label column."""

from collections.abc import Callable, Iterable

from hubtune.orders import ValidateOrder
from hubtune.reports import DataReport
from hubtune.wording import listed

from .. import checks
from ..collection import Arranged, Collection, Item
from ..job_data import Piece, find_pieces
from ..road import DataKind, PreparedData, prepare
from ..spellings import one_spelling
from .labels import check_labels_are_classes
from .readers import TableReader, folder_examples
from .roles import Kind
from .search import LabelledSearch


def prepare_labelled(
    order: ValidateOrder, kind: Kind, report: Callable[[str], None]
) -> PreparedData:
    return prepare(_Labelled(order, kind, report))


class _Labelled(DataKind):
    def __init__(self, order: ValidateOrder, kind: Kind, report: Callable[[str], None]) -> None:
        super().__init__(order, report)
        self._search = LabelledSearch(order.spec.columns, kind, self.warnings)
        self._tables = TableReader(self.warnings)
        self._pieces: list[Piece] = []

    def open(self) -> list[tuple[Piece, Iterable[Item]]]:
        self._pieces = find_pieces(self.order, self._search.find, self.warnings, self.ticker)
        streams = [(piece, items) for piece in self._pieces if (items := self._open(piece))]
        roles = self._search.training_roles
        self.fields = ["input", "input_pair"] if roles and roles.pair else ["input"]
        self.columns = roles.as_used() if roles else {}
        return streams

    def _open(self, piece: Piece) -> Iterable[Item] | None:
        if piece.path.is_dir():
            self._search.check_folder(piece)
            return folder_examples(piece.path, piece.source, self._search.kind, self.warnings)
        if not (opened := self._search.open(piece)):
            return None
        finder, roles = opened
        self.unused_columns |= finder.unused([*roles.inputs, roles.pair, roles.label, roles.split])
        return self._tables.examples(piece, finder, roles)

    @property
    def _where(self) -> str:
        return listed(one.source.name(one.path) for one in self._pieces if one.split == "train")

    def classes(self, collection: Collection) -> list[str]:
        self.warnings += self._tables.unnamed_images(self._pieces)
        counts = collection.label_counts()
        collection.spellings = one_spelling(counts, self.warnings)
        classes = checks.in_order(set(collection.spellings.values()))
        if (roles := self._search.training_roles) and self.order.spec.task is None:
            column = f"{roles.label} of {self._where}"
            check_labels_are_classes(classes, sum(counts.values()), column)
        return classes

    def check(self, examples: Arranged, classes: list[str]) -> None:
        checks.check_classes(examples, classes, self._where)

    def describe(self, examples: Arranged, report: DataReport) -> None:
        report.class_counts = checks.class_counts(examples, report.classes)
        report.warnings += checks.class_warnings(report.class_counts)
        report.warnings += checks.clash_warnings(examples)

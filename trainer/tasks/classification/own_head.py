"""Whether a published classifier's labels are the data's classes."""

from dataclasses import replace

from ...models.model import OwnHead


def for_classes(head: OwnHead | None, classes: list[str]) -> OwnHead | None:
    """The head with one column for each class, if it knows them all by name or by number."""
    if head is None:
        return None
    names = [_plain(each) for each in head.labels]
    columns = {name: column for column, name in enumerate(names) if names.count(name) == 1}
    wanted = [_plain(each) for each in classes]
    numbers = {str(column): column for column in range(len(names))}
    if not columns.keys() >= set(wanted) and numbers.keys() == set(wanted):
        columns = numbers
    if not columns.keys() >= set(wanted) or len(set(wanted)) < len(wanted):
        return None
    chosen = [columns[each] for each in wanted]
    return replace(head, labels=classes, kernel=head.kernel[:, chosen], bias=head.bias[chosen])


def _plain(label: str) -> str:
    return " ".join(label.casefold().replace("_", " ").split())

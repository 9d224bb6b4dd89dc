"""A subfolder of examples for each class, perhaps inside wrapper folders."""

from pathlib import Path

from hubtune.tables.formats import has_table_suffix

from .part import Folder, Found, Part, Search, split_named_by


def find_class_folders(folder: Folder, search: Search) -> Found | None:
    classes = [path for path in folder.folders if search.holds_examples(path)]
    if len(classes) == 1 and (inside := folder.look_inside(classes[0])):
        # A lone .txt file is either a table in a wrapper or the only example of a class.
        first = inside.parts[0].path
        if len(inside.parts) > 1 or not search.is_example(first) or search.is_own_table(first):
            return _with_neighbours(inside, folder, classes[0])
    splits = set(map(split_named_by, classes))
    if len(splits) > 1 and None not in splits:
        return None  # `train` and `test` folders with no classes inside are not two classes.
    if not classes or (len(classes) == 1 and any(map(has_table_suffix, folder.files))):
        return None
    return Found(
        [Part(folder.path)], [path for path in folder.files if not search.is_example(path)]
    )


def find_wrapped(folder: Folder, search: Search) -> Found | None:
    """The only subfolder that holds a data set."""
    found = [(path, inside) for path in folder.folders if (inside := folder.look_inside(path))]
    if len(found) != 1:
        return None
    path, inside = found[0]
    return _with_neighbours(inside, folder, path)


def _with_neighbours(inside: Found, folder: Folder, wrapper: Path) -> Found:
    others = [path for path in [*folder.folders, *folder.files] if path != wrapper]
    return Found(inside.parts, inside.left_out + others)

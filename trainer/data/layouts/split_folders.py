"""`train`, `validation` and `test` folders, each laid out like a data set of its own."""

from pathlib import Path

from hubtune.errors import ErrorCode
from hubtune.wording import listed

from ..splitting import SPLIT_WORDS, SplitName
from .part import Folder, Found, Part, Search, split_named_by


def find_split_folders(folder: Folder, search: Search) -> Found | None:
    splits = _split_folders(folder.folders)
    others = [path for path in folder.folders if path not in splits]
    found = Found([], [*others, *folder.files])
    for path, split in splits.items():
        if inside := folder.look_inside(path):
            found.parts += [Part(part.path, split) for part in inside.parts]
            found.left_out += inside.left_out
        elif split == "train":
            return None  # It holds examples itself, so it is a class, like `car` and `plane`.
        else:
            found.left_out.append(path)  # Such as a contest's test images, which have no classes.
    if not found.parts or (others and "train" not in splits.values()):
        return None
    if len(splits) == 1 and (rivals := list(filter(search.holds_examples, others))):
        source, (only,) = search.source, splits
        if search.is_example(found.parts[0].path):
            return None
        raise source.refusal(
            ErrorCode.INVALID_DATASET,
            f"{source.name(only)} could be the training split, or a class beside "
            f"{listed(map(source.name, rivals))}.",
            f"If it is the split, set `{source.param}` to it. If it is a class, put its files "
            "directly in it.",
        )
    return found


def _split_folders(folders: list[Path]) -> dict[Path, SplitName]:
    """`train_set` will do, but not beside `train`."""
    exact = {
        path: SPLIT_WORDS[word] for path in folders if (word := path.name.lower()) in SPLIT_WORDS
    }
    return exact | {
        path: split
        for path in folders
        if (split := split_named_by(path)) and split not in exact.values()
    }

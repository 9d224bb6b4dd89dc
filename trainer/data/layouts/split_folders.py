"""`train`, `validation` and `test` folders, each laid out like a data set of its own."""

from ..splitting import SPLIT_WORDS
from .part import Folder, Found, Part, Search


def find_split_folders(folder: Folder, search: Search) -> Found | None:
    splits = {
        path: SPLIT_WORDS[word]
        for path in folder.folders
        if (word := path.name.strip().lower()) in SPLIT_WORDS
    }
    others = [path for path in folder.folders if path not in splits]
    # Beside `car` and `plane`, a lone `train` is a class.
    if len(splits) == 1 and any(
        any(map(search.is_example, search.source.listing(path)[1])) for path in others
    ):
        return None
    found = Found([], [*others, *folder.files])
    for path, split in splits.items():
        if inside := folder.look_inside(path):
            found.parts += [Part(part.path, split) for part in inside.parts]
            found.unread += inside.unread
        elif split == "train":
            return None
        else:
            found.unread.append(path)  # Such as a contest's test images, which have no classes.
    if others and not any(part.split == "train" for part in found.parts):
        return None
    return found if found.parts else None

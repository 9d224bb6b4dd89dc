"""Works out how a data set is laid out."""

from functools import cache
from pathlib import Path

from ..source import is_paperwork
from .class_folders import find_class_folders, find_wrapped
from .part import Folder, Found, Part, Search
from .split_folders import find_split_folders
from .table_files import find_sure_tables, find_tables

# The first that fits a folder decides.
LAYOUTS = (find_sure_tables, find_split_folders, find_class_folders, find_tables, find_wrapped)


def find_parts(search: Search) -> Found | None:
    @cache
    def look_inside(path: Path) -> Found | None:
        folders, files = search.source.listing(path)
        files = [
            one for one in files if not is_paperwork(one) and one.name not in search.passed_over
        ]
        folder = Folder(path, folders, files, look_inside)
        return next(filter(None, (layout(folder, search) for layout in LAYOUTS)), None)

    path = search.source.path
    return look_inside(path) if path.is_dir() else Found([Part(path)])

"""Each image's split: from such lists as ImageSets/Main/val.txt, or else from its folders."""

import re
from collections import defaultdict
from pathlib import Path

from hubtune.wording import listed

from ..source import readable_name
from ..splitting import SPLIT_WORDS, SPLITS, SplitName
from .annotation import Annotation
from .files import DataFiles, plain_stem
from .yolo import read_yaml

_Ending = tuple[str, ...]
_WORDS: dict[str, SplitName] = {"trainval": "train", **SPLIT_WORDS}
_OTHER_VOC_LISTS = ("Segmentation", "Layout", "Action")
_ANNOTATION_BESIDE = re.compile(r"\s+\S+\.xml\s*$")


def with_splits(
    annotations: list[Annotation], files: DataFiles, warnings: list[str]
) -> list[Annotation]:
    """Those that belong to a split, with it set."""
    declared = _declared(files)
    lists = _lists(files) | {
        path: split
        for parts, split in declared.items()
        for path in files.ending(".txt")
        if path.name.casefold() == parts[-1]
    }
    splits = _by_ending(lists, files)
    candidates = [
        next((splits[end] for end in _endings(str(each.image)) if end in splits), set())
        for each in annotations
    ]
    in_folders = [
        _declared_split(Path(files.source.name(each.image)), declared) for each in annotations
    ]
    if not any(candidates) and "train" in in_folders:
        for each, split in zip(annotations, in_folders, strict=True):
            # It may be stale, so it never moves an image out of a folder named as held out.
            each.split = split if split in SPLITS[1:] else each.split or split
        if left_out := [files.source.name(each.image) for each in annotations if not each.split]:
            warnings.append(
                f"Not read, as the YAML file names no folder of theirs: {listed(left_out)}."
            )
        return [each for each in annotations if each.split]
    if not any(candidates):
        if lists:
            names = listed(map(files.source.name, lists))
            warnings.append(f"Not used, as they name none of the images: {names}.")
        by_folders = len({each.split for each in annotations}) > 1
        for each in annotations:
            each.split = (by_folders and each.split) or "train"
        return annotations
    unlisted: SplitName | None = None if "train" in lists.values() else "train"
    for each, named in zip(annotations, candidates, strict=True):
        if each.split not in named:
            each.split = max(named, key=SPLITS.index, default=unlisted)
    if left_out := [files.source.name(each.image) for each in annotations if each.split is None]:
        warnings.append(f"Not read, as no split's list names them: {listed(left_out)}.")
    return [each for each in annotations if each.split]


def _declared(files: DataFiles) -> dict[_Ending, SplitName]:
    """The folders and lists in YOLO's data.yaml. One that is named twice is for training."""
    declared: dict[_Ending, SplitName] = {}
    for document in (read_yaml(path, files) for path in files.ending(".yaml", ".yml")):
        for word, split in SPLIT_WORDS.items():
            value = document.get(word)
            for written in value if isinstance(value, list) else [value] * bool(value):
                parts = re.split(r"[/\\]", str(written).casefold())
                if named := tuple(part for part in parts if part.strip(".")):
                    declared.setdefault(named, split)
    return declared


def _declared_split(image: Path, declared: dict[_Ending, SplitName]) -> SplitName | None:
    """By the longest ending of a declared path, whose start may be of another machine."""
    folders = "/".join(["", *image.parent.parts, ""]).casefold()
    for length in range(max(map(len, declared), default=0), 0, -1):
        found = {
            split
            for parts, split in declared.items()
            if min(2, len(parts)) <= length <= len(parts)
            and "/".join(["", *parts[-length:], ""]) in folders
        }
        if found:
            return found.pop() if len(found) == 1 else None
    return None


def _lists(files: DataFiles) -> dict[Path, SplitName]:
    """Those for training first."""
    return {
        path: split
        for word, split in _WORDS.items()
        for path in files.ending(".txt")
        if path.stem.lower().removeprefix("autosplit_") == word
        and path.parent.name not in _OTHER_VOC_LISTS
        and not files.named(path.stem)
    }


def _by_ending(lists: dict[Path, SplitName], files: DataFiles) -> dict[_Ending, set[SplitName]]:
    """A path that is in two lists is held out."""
    paths = {
        _ANNOTATION_BESIDE.sub("", line).strip(): split
        for path, split in lists.items()
        for line in files.source.file(path).lines()
        if line.strip()
    }
    splits = defaultdict(set)
    for written, split in paths.items():
        for ending in _endings(written):
            splits[ending].add(split)
    return splits


def _endings(path: str) -> list[_Ending]:
    """The last folders and the stem, longest first: a list's paths may start anywhere."""
    folders = re.split(r"[/\\]", readable_name(path).casefold())[-4:-1]
    return [(*folders[start:], plain_stem(path)) for start in range(len(folders) + 1)]

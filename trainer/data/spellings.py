"""Labels that differ only by case or outer spaces are one class."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping

from hubtune.wording import listed, quoted


def one_spelling(counts: Mapping[str, int], warnings: list[str]) -> dict[str, str]:
    """Each label's class, which is named by its most frequent spelling."""
    # In reading the letters of an alphabet, "a" is not "A".
    letters = {label.strip() for label in counts}
    by_case = (
        all(len(each) == 1 for each in letters)
        and len(letters) - len({*map(str.casefold, letters)}) >= 5
    )
    alike = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        seen = unicodedata.normalize("NFC", label.strip()).replace(
            "\u00a0", " "
        )  # They look alike.
        alike[seen if by_case else seen.casefold()].append(label)
    if merged := [" and ".join(map(quoted, each[:5])) for each in alike.values() if each[1:]]:
        warnings.append(
            f"One class each, differing only by case or outer spaces: {listed(merged)}."
        )
    return {label: each[0].strip() for each in alike.values() for label in each}

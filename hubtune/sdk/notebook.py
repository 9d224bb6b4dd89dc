"""Tables for a notebook, in which users' text stays text."""

import html
from collections.abc import Iterable, Sequence

from hubtune.wording import one_line

# Jupyter reads what is between two dollar signs as TeX, except under these classes.
_TABLE = '<table class="tex2jax_ignore mathjax_ignore">'


def html_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    head = f"<thead>{_row('th', header)}</thead>" if header else ""
    return f"{_TABLE}{head}<tbody>{''.join(_row('td', row) for row in rows)}</tbody></table>"


def _row(tag: str, cells: Sequence[object]) -> str:
    texts = (html.escape(one_line(cell)) for cell in cells)
    marked = (f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts)
    return f"<tr>{''.join(marked)}</tr>"

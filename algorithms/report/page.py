"""An HTML page into which text goes only escaped, and figures only embedded."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1050px; margin: 2em auto; padding: 0 1em;
       color: #1c2430; background: #fff }
h1 { font-size: 1.6em } h2 { font-size: 1.2em; margin-top: 1.8em }
table { border-collapse: collapse; margin: 1em 0 }
th, td { padding: .25em .8em; border-bottom: 1px solid #d8dde4; text-align: left;
         vertical-align: top }
.number { text-align: right; font-variant-numeric: tabular-nums }
.warning { padding: .5em .8em; border-left: 4px solid #c77700; background: #fff4e0 }
img { max-width: 100%; vertical-align: top }
figure { display: inline-block; width: 240px; margin: 0 12px 14px 0; vertical-align: top }
.missing { height: 240px; background: #eee }
"""


def _embedded(picture: io.BytesIO, kind: str, description: str) -> str:
    data = base64.b64encode(picture.getvalue()).decode("ascii")
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{data}">'


class Page:
    def __init__(self, title: str, facts: Mapping[str, str] | None = None) -> None:
        self._title = escape(title)
        self._parts = [f"<h1>{self._title}</h1>"]
        if facts:
            rows = "".join(
                f"<tr><th>{escape(key)}</th><td>{escape(text)}</td></tr>"
                for key, text in facts.items()
            )
            self._parts.append(f"<table>{rows}</table>")

    def warnings(self, lines: Sequence[str]) -> None:
        """Puts the run's warnings right under the title."""
        self._parts[1:1] = [f'<p class="warning">Warning: {escape(line)}</p>' for line in lines]

    def section(self, heading: str, text: str = "") -> None:
        self._parts.append(
            f"<h2>{escape(heading)}</h2>" + (f"<p>{escape(text)}</p>" if text else "")
        )

    def table(self, rows: Sequence[Sequence[object]]) -> None:
        """Adds a table, whose first row holds the headings."""
        styles = [' class="number"' if isinstance(value, float) else "" for value in rows[1]]

        def line(tag: str, row: Sequence[object]) -> str:
            texts = (
                f"{value:#.4g}".rstrip(".") if isinstance(value, float) else str(value)
                for value in row
            )
            return (
                "<tr>"
                + "".join(
                    f"<{tag}{style}>{escape(text)}</{tag}>" for style, text in zip(styles, texts)
                )
                + "</tr>"
            )

        self._parts.append(
            "<table>"
            + line("th", rows[0])
            + "".join(line("td", row) for row in rows[1:])
            + "</table>"
        )

    @contextmanager
    def figure(
        self, description: str, height: float, rows: int = 1, columns: int = 1
    ) -> Iterator[Sequence[Any]]:
        """Yields matplotlib axes. A user's text needs its dollar signs escaped for them."""
        from matplotlib.figure import Figure  # not pyplot, whose state and backend are QGIS's

        figure = Figure(figsize=(10.5, height), dpi=100, constrained_layout=True)
        yield list(figure.subplots(rows, columns, squeeze=False).ravel())
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        self._parts.append(f"<p>{_embedded(picture, 'png', description)}</p>")

    def gallery(self, pictures: Iterable[tuple[np.ndarray | None, str, str]]) -> None:
        """Adds small RGBA pictures, each with a title and a caption. One can be missing."""
        from matplotlib.image import imsave

        for rgba, title, caption in pictures:
            picture, tag = io.BytesIO(), '<div class="missing"></div>'
            if rgba is not None:
                shown = np.where(rgba[..., 3:] > 0, rgba[..., :3], np.uint8(200))
                imsave(picture, shown, format="jpeg", pil_kwargs={"quality": 88})
                tag = _embedded(picture, "jpeg", title)
            text = f"<b>{escape(title)}</b><br>{escape(caption)}"
            self._parts.append(f"<figure>{tag}<figcaption>{text}</figcaption></figure>")

    def save(self, path: Path) -> None:
        head = f'<meta charset="utf-8"><title>{self._title}</title><style>{_STYLE}</style>'
        body = "\n".join(self._parts)
        path.write_text(
            f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n',
            encoding="utf-8",
        )

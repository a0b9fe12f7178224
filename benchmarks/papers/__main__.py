"""Rewrites the tables of docs/papers.md. Name tables to redo only those."""

from __future__ import annotations

import io
import re
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from scripts.checkout import ROOT

from ..scenes import print_table
from . import cnbtd, dccnp

PAGE = ROOT / "docs/papers.md"


def main(names: list[str]) -> None:
    tables = {table.__name__: table for table in (*dccnp.TABLES, *cnbtd.TABLES)}
    for name in names or tables:
        with tempfile.TemporaryDirectory() as folder:
            rows = list(tables[name](Path(folder)))
        with redirect_stdout(io.StringIO()) as text:
            print_table(rows)
        print(text.getvalue(), end="", flush=True)
        before, _, after = re.split(
            rf"(?<=<!-- {name} -->\n)((?:\|.*\n)*\n)", PAGE.read_text(encoding="utf-8")
        )
        PAGE.write_text(before + text.getvalue() + after, encoding="utf-8")


main(sys.argv[1:])

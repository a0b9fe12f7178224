"""Builds the plugin's ZIP, with the two packages that a stock QGIS lacks."""

from __future__ import annotations

import ast
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from .checkout import ROOT

# Both must run on Python 3.9; see docs/publishing.md.
_BUNDLED = ("tensorly==0.9.0", "threadpoolctl==3.8.0")
_SHIPPED = (
    "__init__.py",
    "__main__.py",
    "metadata.txt",
    "LICENSE",
    "README.md",
    "CHANGELOG.md",
    "algorithms",
    "cli",
    "plugin",
    "resources",
    "docs",
)
_COMMAND_LINE = ("def _main():", "if __name__ == '__main__':\n    _main()")


def _without_findings(source: str) -> str:
    """plugins.qgis.org scans uploads with Bandit, which objects to `assert` and `exec`.

    Assertions become explicit checks, and threadpoolctl loses its command line with its `exec`.
    """
    lines = source.splitlines(keepends=True)
    changes = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Assert):
            message = ast.unparse(node.msg) if node.msg else ""
            check = f"if not ({ast.unparse(node.test)}): raise AssertionError({message})\n"
            changes.append((node.lineno, node.end_lineno, " " * node.col_offset + check))
        elif isinstance(node, (ast.FunctionDef, ast.If)) and ast.unparse(node).startswith(
            _COMMAND_LINE
        ):
            changes.append((node.lineno, node.end_lineno, ""))
    for first, last, text in sorted(changes, reverse=True):
        lines[first - 1 : last] = [text]
    notice = (
        "# Changed by BandFusion's scripts/build_zip.py: no assert statements, no command line.\n"
    )
    return notice * bool(changes) + "".join(lines)


def _vendored() -> Iterator[tuple[str, bytes]]:
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*pip, "--ignore-requires-python", "-d", folder, *_BUNDLED], check=True)
        for path in sorted(Path(folder).glob("*.whl")):
            with zipfile.ZipFile(path) as wheel:
                for name in wheel.namelist():
                    if "/tests/" in name or "/datasets/data/" in name:
                        continue
                    if name.endswith(".py"):
                        yield (
                            f"vendor/{name}",
                            _without_findings(wheel.read(name).decode()).encode(),
                        )
                    elif "LICENSE" in name:
                        yield f"vendor/LICENSE-{path.name.split('-')[0]}.txt", wheel.read(name)


def _own() -> Iterator[tuple[str, bytes]]:
    for name in _SHIPPED:
        for path in sorted([ROOT / name, *(ROOT / name).rglob("*")]):
            if path.is_file() and "__pycache__" not in path.parts and path.suffix != ".state":
                yield path.relative_to(ROOT).as_posix(), path.read_bytes()


def build(target: Path) -> None:
    members = [*_own(), *_vendored()]
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in members:
            member = zipfile.ZipInfo(f"bandfusion/{name}")  # a fixed date, so builds repeat
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
    print(f"{sys.argv[1]}: {Path(sys.argv[1]).stat().st_size / 2**20:.1f} MB")

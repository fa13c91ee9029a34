"""A fingerprint of the code that a script runs, since Snakemake sees only the script itself."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


@cache
def code_hash(script: Path | None, *modules: str) -> str:
    """Covers the script, the modules of ours that it reaches by imports, and the data files beside them.

    `modules` names those that are loaded dynamically.
    """
    waiting = [path for module in modules for path in _files_of(module)] + ([script] if script else [])
    reached: set[Path] = set()
    while waiting:
        if (path := waiting.pop()) not in reached:
            reached.add(path)
            waiting += _imported_by(path)
    reached |= {data for folder in {path.parent for path in reached - {script}} for data in _data_in(folder)}
    return hashlib.sha256(b"".join(sorted(map(_content_hash, reached)))).hexdigest()[:16]


@cache
def _content_hash(path: Path) -> bytes:
    return hashlib.sha256(path.name.encode() + path.read_bytes()).digest()


@cache
def _imported_by(path: Path) -> list[Path]:
    modules = []
    for node in _statements(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = path.parents[node.level - 1].relative_to(PACKAGE.parent).parts if node.level else ()
            parent = ".".join(filter(None, [*above, node.module]))
            modules += [f"{parent}.{alias.name}" for alias in node.names]
    return [file for module in modules for file in _files_of(module)]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Every statement that can run, which leaves out imports made only for type checking."""
    for child in ast.iter_child_nodes(node):
        only_types = isinstance(child, ast.If) and getattr(child.test, "id", "") == "TYPE_CHECKING"
        if not only_types and not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


@cache
def _files_of(module: str) -> list[Path]:
    """The files that importing a dotted name runs. Its last part may be a function or class."""
    parts = module.split(".")
    if parts[0] != PACKAGE.name:
        return []
    stems = [PACKAGE.joinpath(*parts[1:end]) for end in range(1, len(parts) + 1)]
    return [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()]


@cache
def _data_in(folder: Path) -> list[Path]:
    if folder == PACKAGE:
        return []
    found = []
    for path in folder.iterdir():
        if path.name.startswith((".", "__")) or path.suffix == ".py" or (path / "__init__.py").exists():
            continue
        found += _data_in(path) if path.is_dir() else [path]
    return found

"""Find the source code that a fit can execute, and hash it without its docstrings and comments."""

import ast
import hashlib
import io
import pickle
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

PACKAGE = Path(__file__).parents[1]
# A cohort's fingerprint covers the readers' output, so their code is not part of a key.
_READERS = "cmgl_utils.io"


class _ModuleCollector(pickle.Pickler):
    """Pickles an object only to record the module of every class and function in it."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            self.modules.add(value.__module__)
        return NotImplemented


def hash_code(*objects: Any) -> str | None:
    """Hash the modules that define `objects`, and the package's modules that those import.

    Args:
        *objects: picklable estimators, classes or functions.

    Returns:
        A digest, or `None` if some of the code has no name or no file, as in a notebook.
    """
    collector = _ModuleCollector()
    try:
        collector.dump(objects)
    except pickle.PicklingError, AttributeError:  # a lambda, or a local function
        return None
    modules = collector.modules - set(sys.builtin_module_names)
    files = [getattr(sys.modules[module], "__file__", "") for module in modules]
    if not all(files):
        return None
    paths = find_source_files(Path(file) for file in files if file.endswith(".py"))
    digests = sorted(_parse_source(path.read_bytes())[0] for path in paths)
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def find_source_files(roots: Iterable[Path]) -> set[Path]:
    """Return `roots` and, for those in the package, the files that they transitively import."""
    visited, pending = set(), set(roots)
    while pending:
        visited.add(path := pending.pop())
        if path.is_relative_to(PACKAGE):
            imports = _parse_source(path.read_bytes())[1]
            pending |= {_find_module_file(name) for name in imports} - visited
    return visited


@cache
def _parse_source(source: bytes) -> tuple[str, set[str]]:
    """Return the digest of a module's syntax tree, and the package's names that it imports."""
    tree = ast.parse(source, optimize=2)  # this level removes docstrings
    names = {
        name
        for name in _iter_imports(tree)
        if name.startswith("cmgl_utils.") and not name.startswith(f"{_READERS}.")
    }
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), names


def _iter_imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def _find_module_file(name: str) -> Path:
    """Return the file of the module `name`, or of the module that has the attribute `name`."""
    path = PACKAGE.joinpath(*name.split(".")[1:])
    files = (file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file())
    return next(files, None) or _find_module_file(name.rpartition(".")[0])

"""Build the book's HTML, store executed chapters in the checkout, and copy chapters out of it."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import nbformat

from cmgl_utils.exceptions import ChapterError, ParameterError
from cmgl_utils.reporting.pages import prepare_for_storage, prepare_page
from cmgl_utils.reporting.source import SOURCE


def build_html(executed: Iterable[Path], target: Path) -> None:
    """Render the book into `target`, with the `executed` notebooks instead of the stored ones."""
    if target.is_dir() and any(target.iterdir()) and not (target / ".buildinfo").is_file():
        raise ParameterError(f"{target} is not empty and is not a built book. Use another --out.")
    with tempfile.TemporaryDirectory() as temp_dir:
        staging = Path(temp_dir)
        for name in ("book", "notebooks"):
            shutil.copytree(SOURCE / name, staging / name)
        for name in ("_config.yml", "_toc.yml"):
            shutil.copyfile(SOURCE / name, staging / name)
        notebooks = {path.name: path for path in (*SOURCE.glob("notebooks/*.ipynb"), *executed)}
        for name, path in notebooks.items():
            nbformat.write(prepare_page(nbformat.read(path, 4)), staging / "notebooks" / name)
        program = "from jupyter_book.cli.main import main; main()"
        options = ["-W", "-n", "-q", "--keep-going"]
        command = [sys.executable, "-c", program, "build", *options, temp_dir]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            raise ChapterError(f"The book did not build:\n{process.stderr[-4000:]}")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(staging / "_build" / "html", target)
        for source in target.glob("_sources/notebooks/*.ipynb"):  # the download links
            shutil.copyfile(notebooks[source.name], source)


def store_chapter(chapter: Path, executed: Path, results: Path) -> None:
    """Store an executed chapter in the checkout, with the result files that the pages include.

    Args:
        chapter: the source notebook, which has the default parameters.
        executed: the executed notebook.
        results: the output directory of the run.
    """
    stored = SOURCE / "notebooks" / executed.name
    source = nbformat.read(chapter, 4)
    nbformat.write(prepare_for_storage(nbformat.read(executed, 4), source, "full"), stored)
    pages = "".join(page.read_text(encoding="utf-8") for page in (SOURCE / "book").glob("*.md"))
    for name in set(re.findall(rf"results/({executed.stem}/\w+\.(?:csv|png|json))", pages)):
        if (results / name).is_file():
            (SOURCE / "book" / "results" / executed.stem).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(results / name, SOURCE / "book" / "results" / name)


def copy_chapters(chapters: Iterable[Path], directory: Path) -> None:
    """Copy `chapters` to `directory` for editing, with the pages that they link to in `book/`."""
    copies = {path: directory / path.name for path in chapters}
    copies |= {page: directory / "book" / page.name for page in (SOURCE / "book").glob("*.md")}
    if existing := [copy.relative_to(directory) for copy in copies.values() if copy.exists()]:
        raise ParameterError(f"{directory} already contains {existing[0]}. Use another directory.")
    (directory / "book").mkdir(parents=True, exist_ok=True)
    for path, copy in copies.items():
        text = path.read_text(encoding="utf-8")
        text = text.replace("](../book/", "](book/").replace("](../notebooks/", "](../")
        copy.write_text(text, encoding="utf-8")

"""The `cmgl` command. Each subcommand imports its dependencies, so that `--help` is fast."""

import argparse
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cmgl_utils.exceptions import ParameterError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default `sys.argv[1:]`, and return the exit status."""
    arguments = _build_parser().parse_args(argv)
    if argv is None:  # jsonschema takes a second to build this grammar, which no notebook needs
        sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        arguments.action(arguments)
    except (ValueError, OSError) as error:
        print(f"cmgl: {error}", file=sys.stderr)
        return 1
    return 0


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cmgl", description="Multi-omics cancer subtyping.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="execute chapters and build the book")
    run.add_argument("chapters", nargs="*", help="numbers, names or notebook files (default: all)")
    run.add_argument(
        "-p",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="a parameter, for those of the chapters that take it",
    )
    run.add_argument(
        "--book",
        action=argparse.BooleanOptionalAction,
        help="build the book's HTML (default: yes, except for a report on a cohort that you name)",
    )
    run.add_argument(
        "--store",
        action="store_true",
        help="run at the full budget, and replace the stored outputs",
    )
    html = commands.add_parser("html", help="build the book from its stored outputs")
    for command, action in ((run, _run_chapters), (html, _build_book)):
        command.add_argument("--out", type=Path, default=Path("_build"), help="default: _build")
        command.set_defaults(action=action)

    fetch = commands.add_parser("fetch", help="download catalogue data into $CMGL_DATA")
    fetch.add_argument("names", nargs="*", help="with none, list the catalogue")
    fetch.set_defaults(action=_fetch_datasets)

    copy = commands.add_parser("copy", help="copy the notebooks out for editing")
    copy.add_argument("directory", type=Path)
    copy.set_defaults(action=_copy_chapters)

    benchmark = commands.add_parser("benchmark", help="time training, prediction and reading")
    benchmark.add_argument("parts", nargs="*", help="parts to run (default: all)")
    benchmark.add_argument("--csv", type=Path, help="also write the table to this file")
    benchmark.set_defaults(action=_run_benchmark)
    return parser


def _run_chapters(arguments: argparse.Namespace) -> None:
    from cmgl_utils.reporting.execute import assign_parameters, execute_chapter, find_chapters
    from cmgl_utils.reporting.outputs import Outputs, lock_directory
    from cmgl_utils.reporting.render import store_chapter
    from cmgl_utils.reporting.source import REPORTS

    values = {"output_dir": str(arguments.out / "results")} | dict(arguments.p)
    overrides = sorted(set(values) - {"output_dir", "n_jobs", "scheduler", "device"})
    if arguments.store and overrides:
        raise ParameterError(f"--store uses fixed data, seed and budget. Remove -p {overrides[0]}.")
    values |= {"budget": "full"} if arguments.store else {}
    results_dir = Path(values["output_dir"]).expanduser()
    chapters = find_chapters(arguments.chapters)
    is_report_only = "cohort" in values and all(chapter.stem in REPORTS for chapter in chapters)
    with tempfile.TemporaryDirectory() as temp_dir:  # a concurrent run may move published files
        for chapter, parameters in assign_parameters(chapters, values).items():
            outputs = Outputs(results_dir, chapter.stem)
            execute_chapter(chapter, parameters, outputs.get_path(chapter.name))
            executed = Path(shutil.copy(outputs.get_path(chapter.name), temp_dir))
            has_report = outputs.get_path("report.html").is_file()
            with lock_directory(outputs.root):
                outputs.publish_run()
                if arguments.store:
                    store_chapter(chapter, executed, results_dir)
            if has_report:
                print(f"Report: {results_dir / chapter.stem / 'report.html'}")
        print(f"Tables and figures: {results_dir}")
        if arguments.book or (arguments.book is None and not is_report_only):
            _build_book(arguments, list(Path(temp_dir).iterdir()))


def _build_book(arguments: argparse.Namespace, executed: Sequence[Path] = ()) -> None:
    from cmgl_utils.reporting.outputs import lock_directory
    from cmgl_utils.reporting.render import build_html

    with lock_directory(arguments.out):
        build_html(executed, arguments.out / "html")
    print(f"Book: {arguments.out / 'html' / 'index.html'}")


def _fetch_datasets(arguments: argparse.Namespace) -> None:
    from cmgl_utils.datasets.catalogue import CATALOGUE
    from cmgl_utils.datasets.download import get_data_directory

    if unknown := [name for name in arguments.names if name not in CATALOGUE]:
        raise ParameterError(f"{unknown[0]!r} is not in the catalogue: {', '.join(CATALOGUE)}.")
    for name in arguments.names:
        CATALOGUE[name].fetch_files()
    for name in arguments.names or CATALOGUE:
        state = "present" if CATALOGUE[name].is_present else "not downloaded"
        print(
            f"{name:24} {state}", *["(needs the atlas extra)"] * CATALOGUE[name].needs_atlas_extra
        )
    print(f"Downloads are kept in {get_data_directory()}")


def _copy_chapters(arguments: argparse.Namespace) -> None:
    from cmgl_utils.reporting.execute import find_chapters
    from cmgl_utils.reporting.render import copy_chapters

    chapters = find_chapters([])
    copy_chapters(chapters, arguments.directory)
    directory = shlex.quote(str(arguments.directory))
    print(f"Copied {len(chapters)} notebooks. Open them with: jupyter lab {directory}")


def _run_benchmark(arguments: argparse.Namespace) -> None:
    from cmgl_utils.benchmarks.workloads import run_benchmark
    from cmgl_utils.files import write_table

    table = run_benchmark(arguments.parts)
    print(table.to_string(index=False))
    if arguments.csv:
        write_table(table, arguments.csv)

"""The `Chapter` class, which validates a run's parameters, and shows and saves its results."""

import base64
import gc
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from IPython.display import HTML, Image, display
from matplotlib.figure import Figure

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.datasets.catalogue import CATALOGUE, COHORTS, list_cached_datasets
from cmgl_utils.datasets.gene_sets import load_gene_sets
from cmgl_utils.exceptions import ChapterError, MeanImputationWarning
from cmgl_utils.files import write_table
from cmgl_utils.plots.glyphs import find_escaped_glyphs
from cmgl_utils.plots.theme import get_data, render_png, render_svg
from cmgl_utils.reporting.commands import format_command
from cmgl_utils.reporting.formatting import format_listing, format_plural
from cmgl_utils.reporting.history import RunHistory
from cmgl_utils.reporting.kernel import find_assigned_parameters, suppress_tracebacks
from cmgl_utils.reporting.macros import run_section
from cmgl_utils.reporting.markup import (
    render_element,
    render_report_element,
    render_report_table,
    render_table,
)
from cmgl_utils.reporting.outputs import Outputs
from cmgl_utils.reporting.parameters import (
    Parameters,
    reject_unknown_parameters,
    require_files,
    validate_parameters,
)
from cmgl_utils.reporting.report import render_report
from cmgl_utils.reporting.source import REPORTS, TAKEAWAYS

if TYPE_CHECKING:
    from cmgl_utils.reporting.budget import Budget

_REDUCED_CAVEAT = "A smaller copy of the paper's data: no score here reproduces the paper's."
_SMOKE_CAVEAT = " That budget is for testing the software, and its numbers mean nothing."
_CRITICAL, _CAUTION, _FINDING = range(3)
gc.freeze()  # saves about 1 s: the garbage collector stops rescanning the imported modules


class Chapter:
    """One run of a chapter.

    Args:
        name: the notebook's file name, without its extension.
        **parameters: the values of its parameters cell.

    Raises:
        ChapterError: a parameter is unknown or invalid, or names a missing file.
    """

    def __init__(self, name: str, **parameters: Any) -> None:
        RunHistory.stop_active_run()
        suppress_tracebacks()
        reject_unknown_parameters(name, find_assigned_parameters(parameters), list(parameters))
        self.name = name
        self.parameters = validated = validate_parameters(name, parameters)
        # The client of a cluster, which fits some models itself, may lack its workers' GPU.
        is_remote = validated.scheduler and validated.device == "cuda"
        self.seed, self.device = validated.seed, "auto" if is_remote else validated.device
        _require_resources(name, validated, self.device)
        self.outputs = Outputs(Path(validated.output_dir), name)
        # The keyword arguments that set the workers and the fit cache of cross-validation.
        self.compute_options = {
            "n_jobs": validated.n_jobs,
            "scheduler": validated.scheduler,
            "cache": self.outputs.root / "cache",
        }
        self.inputs: list[Path] = []
        self.report_title = ""  # if set, it replaces the notebook's title in the report
        self._data_title, self._is_reduced, self._has_changes = "", False, False
        self._history = RunHistory(name, list(parameters), self.outputs.discard_files)
        self.outputs.on_write = self._record_write
        # The chapters report mean imputation in their own text.
        warnings.simplefilter("ignore", MeanImputationWarning)
        # joblib restarts a worker whose memory use has grown; no fit is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")

    @cached_property
    def budget(self) -> Budget:
        """The `Budget` that the `budget` parameter names."""
        from cmgl_utils.reporting.budget import BUDGETS  # it imports every method

        return BUDGETS[self.parameters.budget]

    def get_cohort_names(self, *defaults: str) -> list[str]:
        """Return the `cohorts` parameter, or else the cached `defaults`, or else `tcga-brca`."""
        names = self.parameters.cohorts or self.filter_cached(*defaults) or ["tcga-brca"]
        return list(dict.fromkeys(names))

    def filter_cached(self, *names: str) -> list[str]:
        """Return those of the catalogue `names` that need no download; show a note on the rest."""
        cached = list_cached_datasets(*names)
        if missing := [name for name in names if name not in cached]:
            remedy = f"cmgl fetch {' '.join(missing)}"
            if any(CATALOGUE[name].needs_atlas_extra for name in missing):
                remedy += ', and pip install ".[atlas]"'
            self.show_note(f"Skipped the data sets that are not downloaded. To add them: {remedy}")
        return cached

    def record_cohorts(self, names: Sequence[str], cohorts: Sequence[Cohort]) -> None:
        """Show and record the `cohorts` of this run, which `load_cohort` read from `names`."""
        self._history.require_valid()
        self._history.current.has_loaded_data = True
        caveats: dict[str, list[str]] = {}
        used_names = set(COHORTS)
        for number, (name, cohort) in enumerate(zip(names, cohorts, strict=True), 1):
            if name not in COHORTS and cohort.name in used_names:
                cohort.name += f" (folder {number})"
            used_names.add(cohort.name)
            self._history.current.inputs += cohort.files
            entries = [
                COHORTS[part] for part in str(name).split(",") if part in COHORTS
            ]  # if pooled
            catalogue_caveats = dict.fromkeys(text for entry in entries for text in entry.caveats)
            for caveat in [*[_REDUCED_CAVEAT] * cohort.reduced, *catalogue_caveats]:
                caveats.setdefault(caveat, []).append(cohort.name)
        self._data_title = format_listing(cohort.title for cohort in cohorts)
        self._is_reduced = any(cohort.reduced for cohort in cohorts)
        self.show_note(
            f"Data: {self._data_title}. Budget: {self.parameters.budget}. Seed: {self.seed}."
        )
        if caveats:
            lines = (f"{format_listing(titles)}: {caveat}" for caveat, titles in caveats.items())
            self._show_html(render_element("bullets", lines, "cmgl-note"))

    def show_section(self, section: str, *args: Any, **kwargs: Any) -> None:
        """Call the macro `section` with `args` and `kwargs`; see `run_section`."""
        run_section(self, section, *args, **kwargs)

    def show_text(self, text: str) -> None:
        """Show `text` as a result paragraph."""
        self._show_html(render_element("paragraph", text, "cmgl-result"))

    def show_note(self, text: str) -> None:
        """Show `text` as a note in small type."""
        self._show_html(render_element("paragraph", text, "cmgl-note"))

    def add_takeaway(self, topic: str, text: str) -> None:
        """Show `text` here and in the chapter's summary, where `topic` is its key."""
        self.show_text(text)
        self._history.current.takeaways[topic] = (_FINDING, text)

    def add_caution(self, topic: str, text: str, is_critical: bool = False) -> None:
        """Show a warning here and in the chapter's summary, before the other takeaways.

        Args:
            topic: its key in the summary.
            text: the warning.
            is_critical: list it before the other cautions too.
        """
        self._show_html(render_element("caution", text))
        self._history.current.takeaways[topic] = (_CRITICAL if is_critical else _CAUTION, text)

    def has_takeaway(self, topic: str) -> bool:
        """Return whether a takeaway or a caution has been added for `topic`."""
        return any(topic in result.takeaways for result in self._history.results)

    def get_cautions(self, *topics: str) -> list[str]:
        """Return the cautions added so far for `topics`, to be saved with a model."""
        items = (pair for result in self._history.results for pair in result.takeaways.items())
        return [
            text for topic, (severity, text) in items if topic in topics and severity != _FINDING
        ]

    @contextmanager
    def capture_warnings(self, *categories: type[Warning]) -> Iterator[None]:
        """Convert warnings of `categories` to cautions in this context, and suppress the others."""
        with warnings.catch_warnings(record=True) as caught:
            for category in categories:
                warnings.simplefilter("always", category)
            yield
        messages = (str(w.message) for w in caught if issubclass(w.category, categories))
        for text in dict.fromkeys(messages):
            self.add_caution(text, text)

    def show_methods(self, text: str) -> None:
        """Show `text` as a methods paragraph, to be pasted into a paper."""
        self._show_html(render_element("paragraph", text, "cmgl-methods"))

    def show_model_command(self, file: str = "model.cmgl", **parameters: object) -> None:
        """Show the `cmgl run 11` command for the saved model `file`, with extra `parameters`."""
        values = {"model": file, "cohort": "NEW_FOLDER", "output_dir": ".."} | parameters
        self.show_text(
            "To apply the model to the patients in NEW_FOLDER, run this from the directory that "
            f"holds {file} and the report, with the project's environment active:"
        )
        self._show_html(
            render_element("command", format_command(11, use_relative_path=False, **values))
        )

    def record_claim(
        self, claim: str, published: str, result: str, verdict: str, data_title: str | None = None
    ) -> None:
        """Show the verdict on one of the papers' claims, and record it for the findings page.

        Args:
            claim: the statement that was tested.
            published: the paper's result.
            result: this run's result.
            verdict: the outcome of the test.
            data_title: a description of the data. The default is this run's cohorts.
        """
        anchor = "-".join(re.findall(r"[a-z0-9]+", f"claim {claim} {data_title or ''}".lower()))
        suffix = f" ({data_title})" if data_title and data_title != "none" else ""
        text = (
            f"Claim: {claim}. The paper: {published.rstrip('.')}. "
            f"Here{suffix}: {result.rstrip('.')}. Verdict: {verdict}."
        )
        self._show_html(render_element("paragraph", text, "cmgl-claim", anchor))
        escaped = re.sub(r"([][*_`$<])", r"\\\1", claim)
        self._history.current.claims[f"{claim} {data_title}"] = {
            "Verdict": verdict,
            "Claim": f"[{escaped}](../notebooks/{self.name}.ipynb#{anchor})",
            "The paper's figure": published,
            "Ours": result,
            "Data": data_title or self._data_title,
        }

    def add_table(
        self,
        name: str,
        table: pd.DataFrame,
        caption: str | None = None,
        max_rows: int = 70,
        view: pd.DataFrame | Callable[[pd.DataFrame], pd.DataFrame] | None = None,
    ) -> None:
        """Save a table as CSV, and show it if it has a caption.

        Args:
            name: the file name, without its extension.
            table: the table to save.
            caption: the text above the table.
            max_rows: the maximum number of rows in the notebook. A report shows all rows.
            view: a table to show instead of `table`, or a function that derives one from it.
        """
        needs_source = self._is_reduced and "cohort" not in [*table.columns, *table.index.names]
        csv_table = table.assign(data=self._data_title) if needs_source else table
        write_table(csv_table, self.outputs.get_path(f"{name}.csv"))
        if not caption:
            return
        if not len(table):
            self._show_html(_render_caption(f"{caption} The table is empty."))
            return
        view_table = table if view is None else view(table) if callable(view) else view
        report_html, truncation_note = "", f" The first {max_rows} of {len(table):,} rows"
        if self.name in REPORTS:
            report_html = _render_caption(caption) + render_report_table(view_table)
            truncation_note += "; the report has them all"
        caption += f"{truncation_note}." if len(table) > max_rows else ""
        self._show_html(
            _render_caption(caption) + render_table(view_table.head(max_rows)), report_html
        )

    def add_figure(
        self, name: str, figure: Figure, caption: str, data_title: str | None = None
    ) -> None:
        """Save a figure as PNG and SVG, with its data in `<name>_data.csv`, and show it.

        Args:
            name: the file name, without its extension.
            figure: the figure.
            caption: the caption, which is also the alternative text.
            data_title: the data source, printed in a corner of the PNG. The default is this run's
                cohorts and budget.
        """
        source = (
            f"{self._data_title} · {self.parameters.budget} budget"
            if data_title is None
            else data_title
        )
        image = render_png(figure, source)
        self.outputs.get_path(f"{name}.png").write_bytes(image)
        self.outputs.get_path(f"{name}.svg").write_bytes(render_svg(figure))
        if (table := get_data(figure)) is not None:
            self.add_table(f"{name}_data", table)
        if codes := find_escaped_glyphs(figure):
            legend = format_listing(f"{code} for {char}" for code, char in codes.items())
            caption += f" No installed font has some characters, so it shows {legend}."
        display(Image(image, alt=caption))
        report_html = render_report_element("figure", base64.b64encode(image).decode(), caption)
        self._show_html(_render_caption(caption), report_html)

    def finish(self, partial: bool = False) -> None:
        """Write the report, if the chapter has one, publish the run, and show its takeaways.

        Args:
            partial: save the run even if some cells have not been executed.

        Raises:
            ChapterError: no cohort was loaded, a result is stale, or cells were skipped.
        """
        self._history.require_valid()
        results = self._history.results
        if not any(result.has_loaded_data for result in results):
            raise ChapterError(
                f"{self.name}: nothing was saved, because no cohort has been loaded."
            )
        if (skipped_count := self._history.count_skipped_cells()) and not partial:
            raise ChapterError(
                f"{self.name}: nothing was saved, because this run lacks "
                f"{format_plural(skipped_count, 'cell')} of the chapter. Run every cell, or save "
                "the partial results with run.finish(partial=True)."
            )
        by_topic = {topic: pair for result in results for topic, pair in result.takeaways.items()}
        ordered = sorted(by_topic.values(), key=lambda pair: pair[0])
        cautions = [text for severity, text in ordered if severity != _FINDING]
        scope = f"From {self._data_title}, at the {self.parameters.budget} budget."
        scope += _SMOKE_CAVEAT if self.parameters.budget == "smoke" else ""
        findings = [text for severity, text in ordered if severity == _FINDING]
        summary = render_element("takeaways", cautions, findings, scope)
        if self._has_changes:
            self._publish_results(summary)
        display(HTML(summary), metadata={"cmgl": TAKEAWAYS})
        if not self.outputs.is_cli_run:
            files = "report.html and the other files" if self.name in REPORTS else "Its files"
            note = f"{files} are in {self.outputs.final_directory}"
            display(HTML(render_element("paragraph", note, "cmgl-note")))

    def _publish_results(self, summary: str) -> None:
        results = self._history.results
        if claims := {key: row for result in results for key, row in result.claims.items()}:
            write_table(pd.DataFrame(claims.values()), self.outputs.get_path("claims.csv"))
        if self.name in REPORTS:
            blocks: dict[int, list[str]] = {}
            for result in results:
                blocks.setdefault(result.index, []).extend(result.blocks)
            page = render_report(
                self._history.cells, blocks, summary, self._data_title, self.report_title
            )
            self.outputs.get_path("report.html").write_text(page, encoding="utf-8", newline="\n")
        inputs = dict.fromkeys(
            [*self.inputs, *(path for result in results for path in result.inputs)]
        )
        self.outputs.write_record(self.parameters.model_dump(exclude_unset=True), inputs)
        self.outputs.publish_run()
        self._has_changes = False

    def _show_html(self, html: str, report_html: str | None = None) -> None:
        self._history.require_valid()
        self._history.current.blocks.append(report_html or html)
        self._has_changes = True
        display(HTML(html))

    def _record_write(self, name: str) -> None:
        self._history.record_file(name)
        self._has_changes = True


def _render_caption(text: str) -> str:
    return render_element("paragraph", text, "cmgl-caption")


def _require_resources(chapter: str, parameters: Parameters, device: str) -> None:
    """Check the files, gene sets and device before any time is spent on training."""
    require_files(chapter, parameters)
    try:
        for library in parameters.gene_sets or ():
            load_gene_sets(library)
        if device.startswith("cuda"):
            from cmgl_utils.models.nn.devices import resolve_device  # it imports PyTorch

            resolve_device(device)
    except ValueError as error:
        raise ChapterError(f"{chapter}: bad parameter. {error}") from None

"""Benchmark the wall time and memory use of training, prediction and reading."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch

from cmgl_utils import CMGL, Cohort, cross_validate, load_cohort
from cmgl_utils.benchmarks.gpu import benchmark_gpu
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.data.splits import Split, split_first_fold
from cmgl_utils.datasets.catalogue import UNSELECTED, list_cached_datasets
from cmgl_utils.evaluation.runner import Fit, run_fits
from cmgl_utils.exceptions import ParameterError
from cmgl_utils.models.methods import make_method
from cmgl_utils.reporting.execute import find_chapters

type Rows = Iterator[tuple[str, str, str]]  # task, data, result
_PANCANCER_SHAPE = {"mrna": 3217, "mirna": 383, "methylation": 298, "cnv": 3105}


def run_benchmark(parts: Sequence[str]) -> pd.DataFrame:
    """Run the named `parts`, or all, and return a row per task. The machine should be idle."""
    benchmarks = {
        "training": _benchmark_training,
        "cost": _benchmark_cpu_time,
        "scaling": _benchmark_scaling,
        "prediction": _benchmark_prediction,
        "reading": _benchmark_reading,
        "mogonet": _benchmark_mogonet,
        "interfaces": _benchmark_interfaces,
        "probes": _benchmark_probes,
        "gpu": benchmark_gpu,
    }
    default_parts = [name for name in benchmarks if name != "gpu" or torch.cuda.is_available()]
    if unknown := set(parts) - set(benchmarks):
        raise ParameterError(f"Unknown part {min(unknown)!r}. Use {', '.join(benchmarks)}.")
    rows = [row for name in parts or default_parts for row in benchmarks[name]()]
    return pd.DataFrame(rows, columns=["Task", "Data", "Result"])


def _time_call(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _benchmark_training() -> Rows:
    for cohort in map(load_cohort, list_cached_datasets("mlomics-brca", "tcga-brca")):
        cross_validate(cohort.subset(cohort.patients[::2]), n_folds=2)  # warm-up
        for method in ("cmgl-plus", "cmgl-paper"):
            seconds = _time_call(partial(cross_validate, cohort, method))
            yield f"Five folds of {method}", cohort.title, f"{seconds:.1f} s"


def _benchmark_cpu_time() -> Rows:
    """Measure CPU time on one thread, as cross-validation runs each fit."""
    for cohort in map(load_cohort, list_cached_datasets(*UNSELECTED) or ["tcga-brca"]):
        scores = cross_validate(cohort, ["cmgl-plus", "stacked"], n_jobs=1)
        plus, stacked = scores.groupby("method")["seconds"].median()
        result = f"{plus:.2f} s, or {plus / stacked:.1f} times that of stacked"
        yield "CPU time of one fit of cmgl-plus", cohort.title, result
    cohort, model = split_first_fold(load_cohort("tcga-brca"), 42)[0], CMGL()
    fit_time = _time_call(partial(model.fit, cohort))
    result = f"{_time_call(partial(model.explain, cohort)):.2f} s; the fit {fit_time:.2f} s"
    yield "explain, for all training patients", cohort.title, result


def _benchmark_scaling() -> Rows:
    for n_patients in (2078, 8314):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            result = executor.submit(_time_pancancer, n_patients).result()
        yield "Five folds of cmgl-plus", f"simulated, {n_patients:,} × 7,003, 32 classes", result


def _time_pancancer(n_patients: int) -> str:
    cohort = simulate_cohort(n_patients, _PANCANCER_SHAPE, 32, 0.15)
    seconds = _time_call(partial(cross_validate, cohort))
    return f"{seconds:.0f} s, {_get_peak_memory_gb(resource.RUSAGE_SELF):.1f} GB"


def _get_peak_memory_gb(who: int) -> float:
    return resource.getrusage(who).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def _benchmark_prediction() -> Rows:
    cohort = load_cohort("tcga-brca")
    with tempfile.TemporaryDirectory() as temp_dir:
        CMGL().fit(cohort.subset(cohort.patients[50:])).save(Path(temp_dir, "model"))
        model = CMGL.load(Path(temp_dir, "model"))
    times = [_time_call(partial(model.predict, cohort.subset([p]))) for p in cohort.patients[:50]]
    yield "Predict one patient, median of 50", cohort.title, f"{1000 * np.median(times):.0f} ms"


def _benchmark_reading() -> Rows:
    for n_features in (20_000, 200_000):
        values = np.random.default_rng(0).standard_normal((1000, n_features), np.float32).round(4)
        columns = {"gene": np.char.add("g", np.arange(n_features).astype(str))}
        columns |= {f"P{number}": row for number, row in enumerate(values)}
        with tempfile.TemporaryDirectory() as temp_dir:
            pyarrow.csv.write_csv(pa.table(columns), Path(temp_dir, "mrna.csv"))
            pyarrow_time = _time_call(partial(pyarrow.csv.read_csv, Path(temp_dir, "mrna.csv")))
            load_time = _time_call(partial(load_cohort, temp_dir))
        result = f"{load_time:.1f} s; pyarrow alone {pyarrow_time:.1f} s"
        yield "load_cohort of a CSV file", f"simulated, {n_features:,} × 1,000", result


def _benchmark_mogonet() -> Rows:
    for cohort in map(load_cohort, list_cached_datasets("rosmap")):
        is_test = cohort.clinical["split"] == "test"
        splits = [
            Split(cohort.patients[~is_test], cohort.patients[is_test], seed)
            for seed in range(42, 52)
        ]
        fits = [Fit(cohort, split, "mogonet", make_method("mogonet")) for split in splits]
        scores = run_fits(fits, n_jobs=1).scores
        means = scores.mean(numeric_only=True)
        result = "{seconds:.1f} s, accuracy {accuracy:.3f}, AUC {macro_auc:.3f}".format(**means)
        yield "MOGONET, one thread, mean of 10 seeds", "rosmap, published split", result


def _benchmark_interfaces() -> Rows:
    """Time complete commands, including their imports and kernel start-up."""
    program = (
        "from cmgl_utils import CMGL, cross_validate, load_cohort; c = load_cohort('cohort'); "
        "cross_validate(c); CMGL().fit(c).save('model')"
    )
    bin_dir, chapter = Path(sys.executable).parent, str(find_chapters(["10"])[0].resolve())
    cmgl_run, cohort = [str(bin_dir / "cmgl"), "run"], ["-p", "cohort", "cohort"]
    commands = {
        "Python: read, five folds, fit, save": [sys.executable, "-c", program],
        "papermill, chapter 10": [str(bin_dir / "papermill"), chapter, "out.ipynb", *cohort],
        "cmgl run 11 --no-book": [*cmgl_run, "11", "--no-book", *cohort, "-p", "model", "model"],
        "cmgl run 10, with the book": [*cmgl_run, "10", "--book", *cohort],
    }
    for patients, features in ((30, 500), (700, 10_000), (7000, 10_000)):
        with tempfile.TemporaryDirectory() as cwd:
            shape = {"a": features * 6 // 10, "b": features * 3 // 10, "c": features // 10}
            _export_cohort(simulate_cohort(patients, shape, 3, 0.15), Path(cwd, "cohort"))
            for task, command in list(commands.items())[: 3 if patients > 1000 else 4]:
                run = partial(subprocess.run, command, cwd=cwd, check=True, capture_output=True)
                yield task, f"simulated, {patients:,} × {features:,}", f"{_time_call(run):.0f} s"


def _benchmark_probes() -> Rows:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        result = executor.submit(_time_methylation_array).result()
    yield "cmgl run 10 --no-book", "simulated, 200 × 450,000", result


def _time_methylation_array() -> str:
    cohort = simulate_cohort(200, {"methylation": 450_000}, 3, 0.1)
    cohort.omics["methylation"] = cohort.omics["methylation"].round(3)
    executable = Path(sys.executable).with_name("cmgl")
    command = [str(executable), "run", "10", "--no-book", "-p", "cohort", "cohort"]
    with tempfile.TemporaryDirectory() as cwd:
        _export_cohort(cohort, Path(cwd, "cohort"))
        del cohort
        run = partial(subprocess.run, command, cwd=cwd, check=True, capture_output=True)
        return f"{_time_call(run):.0f} s, {_get_peak_memory_gb(resource.RUSAGE_CHILDREN):.1f} GB"


def _export_cohort(cohort: Cohort, directory: Path) -> None:
    directory.mkdir()
    tables = cohort.omics | {"labels": cohort.labelled()[1].to_frame()}
    for name, table in tables.items():
        table = table.T if table.shape[1] > 100_000 else table  # as arrays are usually saved
        pyarrow.csv.write_csv(pa.Table.from_pandas(table.reset_index()), directory / f"{name}.csv")

"""Every chapter at the smoke budget, and the commands as a user types them."""

import html
import json
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from cmgl_utils import CMGL, Cohort, load_cohort
from cmgl_utils.cli import _build_parser, main
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.datasets.catalogue import COHORTS
from cmgl_utils.reporting.execute import assign_parameters, find_chapters
from cmgl_utils.reporting.source import REPORTS, SOURCE

pytestmark = pytest.mark.usefixtures("chapter_directory")
# These chapters run the same code on any cohort, and take twice as long on their default.
SMALL_COHORT_PARAMETERS = {
    **{number: {"cohort": "tcga-acc"} for number in ("02", "03", "14")},
    "07": {"cohort": "tcga-acc", "gene_sets": "go-cc"},
    **{number: {"cohorts": "tcga-acc"} for number in ("04", "05", "06", "09")},
}


def run_chapter(chapter, **parameters):
    parameters = {"budget": "smoke", "n_jobs": 1, "output_dir": "results"} | parameters
    options = [argument for pair in parameters.items() for argument in ("-p", *map(str, pair))]
    return main(["run", chapter, "--no-book", *options])


def run_papermill(chapter, *options):
    command = [
        Path(sys.executable).with_name("papermill"),
        find_chapters([chapter])[0],
        "out.ipynb",
    ]
    return subprocess.run([*command, *options], capture_output=True, text=True, check=False)


def export_cohort(cohort, name, labelled=True, transposed=False):
    Path(name).mkdir()
    for omic, table in cohort.omics.items():
        (table.T if transposed else table).rename_axis(index=None).to_csv(f"{name}/{omic}.csv")
    if labelled:
        cohort.labels.to_csv(f"{name}/labels.csv")


def read_report(directory):
    """Return the report in `directory` without its images, style and script."""
    page = Path(directory, "report.html").read_text("utf-8")
    return re.sub(r'<(style|script)>.*?</\1>|src="data:[^"]*"', "", page, flags=re.DOTALL)


def read_takeaways(directory):
    section = re.search(r'<ul class="cmgl-takeaways">.*?</ul>', read_report(directory), re.DOTALL)[
        0
    ]
    return [html.unescape(re.sub("<.*?>", "", item)) for item in section.split("</li>")[:-1]]


def run_printed_command(command, **placeholders):
    """Run a `command` that a message printed, with `placeholders` substituted."""
    program, *arguments = shlex.split(html.unescape(command))
    assert program == "cmgl" or Path(program).is_file()
    return main([placeholders.get(argument, argument) for argument in arguments])


@pytest.mark.parametrize("chapter", [path.stem for path in find_chapters([])])
def test_each_chapter_runs_on_built_in_data(chapter):
    assert run_chapter(chapter, **SMALL_COHORT_PARAMETERS.get(chapter[:2], {})) == 0
    directory = Path("results", chapter)
    assert list(directory.glob("*.csv"))
    assert list(directory.glob("*.png"))
    outputs = [
        o
        for c in nbformat.read(directory / f"{chapter}.ipynb", 4).cells
        for o in c.get("outputs", [])
    ]
    assert [output.text for output in outputs if output.output_type == "stream"] == []
    assert "Budget: smoke" in str(outputs)
    assert not re.search(r"\bnan\b", re.sub(r"'image/png': '.*?'", "", str(outputs)))
    assert str(Path.cwd()) not in str(outputs)
    if chapter in REPORTS:
        report = read_report(directory)
        assert "cmgl-methods" in report
        assert not re.search(r"Warning|site-packages|Things to try|The first \d+ of|\$", report)
        assert str(Path.cwd()) not in report


@pytest.mark.slow
def test_chapter_4_runs_pan_cancer_task_in_mlomics_layout():
    cohort = simulate_cohort(192, dict.fromkeys("abcd", 12), 32)
    *tables, labels = (remote.path for remote in COHORTS["mlomics-pancancer"].files)
    labels.parent.mkdir(parents=True)
    barcodes = [f"TCGA.AA.{number:04}.01" for number in range(192)]
    for path, table in zip(tables, cohort.omics.values(), strict=True):
        table.set_axis(barcodes).T.to_csv(path)
    cohort.labels.str[6:].rename("Label").to_csv(labels, index=False)
    assert run_chapter("04", cohorts="mlomics-pancancer") == 0
    table = pd.read_csv("results/04_benchmarks/table_3.csv")
    assert len(table) == 11
    assert set(table["cohort"]) == {"mlomics-pancancer (reduced)"}
    assert Path("results/04_benchmarks/radar.png").is_file()


@pytest.mark.slow
def test_chapters_10_and_11_escape_text_and_classify_one_patient(capsys):
    simulated = simulate_cohort(31, {"rna": 40}, 2, signal=8)
    names = {"P00000": "<script>alert(1)</script>", "P00030": "=1+1"}
    labels = simulated.labels.rename(names).map({"class 0": "<b>$x$", "class 1": "=A1"})
    cohort = Cohort({"rna": simulated.omics["rna"].rename(names)}, labels)
    export_cohort(cohort.subset(cohort.patients[:30]), "my cohort")
    export_cohort(cohort.subset(["=1+1"]), "new", labelled=False, transposed=True)

    assert run_chapter("10", cohort="my cohort") == 0
    directory = Path("results/10_your_cohort")
    report = read_report(directory)
    assert "&lt;b&gt;" in report
    assert "real signal" in report
    assert not re.search(r"<script|<b>|(src|href)=\"http", report)
    assert "my cohort/rna.csv" in json.loads((directory / "record.json").read_text())["sha256"]

    model = (directory / "model.cmgl").read_bytes()
    export_cohort(simulate_cohort(30), "no labels", labelled=False)
    assert run_chapter("10", cohort="no labels") == 1
    suggestion = re.search(
        r"failed in cell \d+: no labels has no labels.*: (.*)", capsys.readouterr().err
    )
    assert shlex.split(suggestion[1])[1:] == ["run", "13", "-p", "cohort", "no labels"]
    assert (directory / "model.cmgl").read_bytes() == model

    process = run_papermill("11", "-p", "model", directory / "model.cmgl", "-p", "cohort", "new")
    assert process.returncode == 0, process.stderr
    assert '"stream"' not in Path("out.ipynb").read_text("utf-8")  # no warning at import
    call = pd.read_csv("cmgl-output/11_predict/predictions.csv").iloc[0]
    assert (call["patient"], call["subtype"].lstrip("'")) == ("'=1+1", labels["=1+1"])
    assert "30 labelled patients of my cohort" in " ".join(read_takeaways("cmgl-output/11_predict"))
    assert str(Path("cmgl-output", "11_predict").resolve()) in Path("out.ipynb").read_text("utf-8")


@pytest.mark.slow
def test_report_lists_cautions_first_and_prints_working_commands(capsys):
    simulated = simulate_cohort(150, {"rna": 60, "noise": 30}, 2, signal=3)
    rna, noise = simulated.omics.values()
    noise[:] = noise.sample(frac=1, random_state=0).to_numpy()
    rna.iloc[1] = rna.iloc[0]
    labels = simulated.labels.map({"class 0": "管腔型", "class 1": "0"})
    for row, label in zip(range(10, 60, 10), "01010", strict=True):  # rows at the class means
        for table in (rna, noise):
            table.iloc[row] = table[simulated.labels == f"class {label}"].mean() + row / 1000
        labels.iloc[row] = "rare"
    cohort = Cohort({"rna": rna, "noise": noise}, labels)
    export_cohort(cohort.subset(cohort.patients[:70]), "messy")
    labels.map({"0": "May", "管腔型": "June", "rare": "July"}).rename("batch").to_csv(
        "messy/clinical.csv"
    )
    assert run_chapter("10", cohort="messy", gene_sets="go-cc", budget="quick") == 0
    actual = read_takeaways("results/10_your_cohort")
    assert actual[0].startswith("Caution. The label cannot be separated from the batch.")
    assert pd.read_csv("results/10_your_cohort/signal_test.csv")["p_value"].item() == 1
    cautions = [text for text in actual if text.startswith("Caution.")]
    assert cautions == actual[: len(cautions)]
    for fragment in (
        "identical profiles",
        "missed all 5 patients labelled “rare”",
        "label for 100%",
    ):
        assert fragment in " ".join(cautions)
    report = read_report("results/10_your_cohort")
    assert all(f"<td>{patient}</td>" in report for patient in cohort.patients[:70])

    new = cohort.subset(cohort.patients[70:])
    other = noise.iloc[70:72]
    export_cohort(Cohort({"rna": rna[71:], "noise": noise[72:], "other": other}, new.labels), "new")
    command = re.search(r'"cmgl-command">(.*?)<', report)[1]
    assert not re.search("real signal|results/", report)
    with chdir("results/10_your_cohort"):
        assert run_printed_command(command, NEW_FOLDER="../../new") == 0
    assert not Path("_build").exists()
    actual = " ".join(read_takeaways("results/11_predict"))
    for fragment in (
        "batch alone",
        "best omic, “rna”",
        "No call was made for 1 of 80",
        "Cohen's κ",
    ):
        assert fragment in actual
    listed = re.findall(r"<tr><td>(P\d+)</td>", read_report("results/11_predict"))
    assert (listed[0], set(listed)) == ("P00070", set(new.patients))

    export_cohort(Cohort({"rna": 40 * rna[70:] + 500}), "other lab", labelled=False)
    with chdir("results/10_your_cohort"):
        assert run_printed_command(command, NEW_FOLDER="../../other lab") == 1
        assert run_printed_command(re.search(r"\S*cmgl run 11 .*", capsys.readouterr().err)[0]) == 0
    actual = read_takeaways("results/11_predict")
    assert "was harmonised" in " ".join(actual)


def test_version_1_model_reports_missing_checks_and_assumed_proportions():
    fixtures = Path(__file__).parents[1] / "models" / "version_1"
    patients = load_cohort(
        fixtures / "patients", features=CMGL.load(fixtures / "model.cmgl").features_
    )
    copies = {
        o: pd.concat((t + n / 100).add_suffix(f"-{n}", axis=0) for n in range(4))
        for o, t in patients.omics.items()
    }
    export_cohort(Cohort(copies), "new", labelled=False)
    assert run_chapter("11", model=fixtures / "model.cmgl", cohort="new", harmonise=True) == 0
    first, *others = read_takeaways("results/11_predict")
    assert first.startswith("Caution. The mix of subtypes was assumed")
    for fragment in ("Some checks were not made", "does not record its training cohort"):
        assert fragment in " ".join(others)


def test_documented_commands_have_valid_chapters_and_parameters():
    texts = [path.read_text("utf-8") for path in SOURCE.glob("cmgl_utils/**/*.py")]
    texts += [path.read_text("utf-8") for path in SOURCE.glob("cmgl_utils/**/*.jinja")]
    texts = [re.sub(r'"\n +f?"', "", text) for text in texts]  # join the parts of a string
    texts += [path.read_text("utf-8") for path in [*SOURCE.glob("*.md"), *SOURCE.glob("book/*.md")]]
    texts += [cell.source for path in find_chapters([]) for cell in nbformat.read(path, 4).cells]
    commands = set(re.findall(r"cmgl (run \d[^`\"\n{}]*)(?:`|\n)", "\n".join(texts)))
    assert any("TRAINING_COHORT" in command for command in commands)
    for command in sorted(commands):
        arguments = _build_parser().parse_args(shlex.split(command, comments=True))
        paths = {"cohort": ".", "cohorts": ".", "source": ".", "target": ".", "model": __file__}
        parameters = {name: paths.get(name, value) for name, value in arguments.p}
        assert assign_parameters(find_chapters(arguments.chapters), parameters), command


@pytest.mark.parametrize(
    ("chapter", "fragment"),
    [("10", "no proven use"), pytest.param("07", "Budget", marks=pytest.mark.slow)],
)
def test_shuffled_labels_give_no_finding(chapter, fragment):
    brca = load_cohort("tcga-brca")
    labels = brca.labels[brca.labels != "Normal-like"][:150]
    shuffled = labels.sample(frac=1, random_state=1).set_axis(labels.index)
    export_cohort(
        Cohort({"mrna": brca.omics["mrna"].iloc[:, :1000]}, shuffled).labelled()[0], "noise"
    )
    assert run_chapter(chapter, cohort="noise", gene_sets="go-cc", seed=1) == 0
    (notebook,) = Path("results").glob(f"{chapter}_*/*.ipynb")
    outputs = str([cell.get("outputs") for cell in nbformat.read(notebook, 4).cells])
    for expected in (
        fragment,
        "No feature is significantly upregulated",
        "No gene set is enriched",
    ):
        assert expected in outputs
    if chapter == "10":
        assert fragment in CMGL.load("results/10_your_cohort/model.cmgl").about_["verdict"]
    assert not re.search("real signal|GO:", re.sub(r"'image/png': '.*?'", "", outputs))


@pytest.mark.slow
def test_chapter_8_accepts_target_without_survival():
    export_cohort(simulate_cohort(40), "source")
    export_cohort(simulate_cohort(30, seed=1), "target")
    assert run_chapter("08", source="source", target="target") == 0
    assert len(pd.read_csv("results/08_transfer/clusters.csv")) == 2 + 3 + 4


@pytest.mark.slow
def test_papermill_rejects_misspelt_parameter():
    process = run_papermill("10", "-p", "cohrot", "x")
    assert process.returncode != 0
    assert "10_your_cohort: unknown parameter 'cohrot'" in process.stderr

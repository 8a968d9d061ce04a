"""The `cmgl` command's errors, and `cmgl copy`."""

import re

import pytest

from cmgl_utils.cli import main
from cmgl_utils.reporting.execute import find_chapters


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run 4 -p budgett full", "04_benchmarks: unknown parameter 'budgett'"),
        ("run 4 -p cohort x", "04_benchmarks: unknown parameter 'cohort'"),
        ("run data -p seed many", "01_data: bad parameter seed='many'"),
        ("run 01 -p budget huge", "01_data: bad parameter budget='huge'"),
        ("run 01 -p n_jobs 0", "01_data: bad parameter n_jobs"),
        ("run 99", "no chapter '99'"),
        ("run 10 -p cohort tcga_acc", "tcga_acc. Did you mean tcga-acc?"),
        ("run 10 -p gene_sets my.gmt", "gene_sets='my.gmt'. There is no file /"),
        ("run 11 -p model gone -p cohort .", "model='gone'. There is no file /"),
        ("run 11 -p mix a=1 -p anchor er", "mix or anchor, and not both"),
        ("fetch nothing", "'nothing' is not in the catalogue"),
    ],
)
def test_invalid_command_fails_before_writing_files(
    arguments, message, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_copy_does_not_overwrite_files(tmp_path):
    assert main(["copy", str(tmp_path)]) == 0
    assert len(list(tmp_path.glob("*.ipynb"))) == len(find_chapters([]))
    (tmp_path / "01_data.ipynb").write_text("edited")
    assert main(["copy", str(tmp_path)]) == 1
    assert (tmp_path / "01_data.ipynb").read_text() == "edited"


def test_links_in_copied_chapters_resolve(tmp_path):
    assert main(["copy", str(tmp_path)]) == 0
    links = {
        path.parent / link
        for path in [*tmp_path.glob("*.ipynb"), *tmp_path.glob("book/*.md")]
        for link in re.findall(r"\]\(([\w./]+\.(?:md|ipynb))", path.read_text("utf-8"))
    }
    assert tmp_path / "book" / "formats.md" in links
    assert [link for link in links if not link.is_file()] == []

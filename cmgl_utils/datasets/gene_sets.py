"""Read gene sets: the built-in Gene Ontology, downloaded libraries, or any GMT file."""

from functools import cache
from pathlib import Path

import pyarrow as pa

from cmgl_utils.datasets.catalogue import BUILTIN, GENE_SETS
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.limits import check_size

GENE_ONTOLOGY = ("go-bp", "go-cc", "go-mf")


def load_gene_sets(library: str | Path) -> dict[str, frozenset[str]]:
    """Return the upper-case gene symbols of each set in `library`, a name or a GMT file's path."""
    if library in GENE_ONTOLOGY:
        path = BUILTIN / f"{library}.gmt.gz"
    elif library in GENE_SETS:
        path = GENE_SETS[str(library)].fetch_files()[0]
    elif not (path := Path(library).expanduser()).is_file():
        names = ", ".join([*GENE_ONTOLOGY, *GENE_SETS])
        raise FileFormatError(f"{library} is neither a GMT file nor one of {names}.")
    check_size(path.name, byte_count=path.stat().st_size)
    with pa.input_stream(path) as stream:
        lines = stream.read().decode("utf-8-sig", errors="replace").splitlines()
    sets: dict[str, frozenset[str]] = {}
    parse_symbol = cache(lambda cell: cell.strip(' "').upper())  # symbols recur across sets
    for term, *cells in (line.split("\t") for line in lines):
        if genes := frozenset(map(parse_symbol, cells[1:])) - {""}:
            sets[term.strip(' "')] = sets.get(term.strip(' "'), frozenset()) | genes
    if not sets:
        raise FileFormatError(
            f"{path.name} is not a GMT file: each line must hold a name, a description "
            "and genes, separated by tabs."
        )
    return sets


@cache
def load_gene_symbols() -> frozenset[str]:
    """Return the human gene symbols that the Gene Ontology annotates."""
    return frozenset().union(*load_gene_sets("go-cc").values(), *load_gene_sets("go-mf").values())

"""Resolve feature names to human genes by symbol, Ensembl ID, Entrez ID or old symbol."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

from cmgl_utils.datasets.catalogue import BUILTIN

SYMBOL, ENSEMBL, ENTREZ, OLD_SYMBOL = "symbol", "Ensembl ID", "Entrez ID", "old symbol"
_MIN_CURRENT_FRACTION = 0.6  # of a table's names; below it, old symbols are not resolved
_MAX_CHANCE_PROBABILITY = 1e-3  # significance level of the test for bare Entrez IDs
_ID_WINDOW = 1000

_ENSEMBL = re.compile(r"(ENSG\d{11})(\.\d+(_\d+)?)?")
_NUMBER = re.compile(r"(\d{1,9})(\.0+)?", re.ASCII)
_PLACEHOLDER = re.compile(r"LOC(\d{1,9})")  # NCBI's name for a gene that has no symbol yet
_SEPARATORS = re.compile(r"[-._\s]+")
# Aliases that are also the names of chromosome arms, miRNAs or probes.
_AMBIGUOUS_ALIAS = re.compile(r"\d|[XY][PQ](\d|$)|(HSA|MIR|LET)-|CG\d{8}")


class Gene(NamedTuple):
    """A gene, and the type and qualifiers of the name that it was resolved from."""

    entrez: int
    symbol: str
    name_type: str
    ensembl: str = ""  # the Ensembl ID in the name
    probe: str = ""  # the text after `|`, unless it is the gene's ID or symbol


class _NameParts(NamedTuple):
    symbol: str = ""
    ensembl: str = ""
    number: int | None = None
    suffix: str = ""


@dataclass(frozen=True)
class _GeneTable:
    """Each Entrez ID's symbol, and the Entrez ID of each name that only one gene has."""

    symbols: dict[int, str]
    current: dict[str, int]
    ensembl: dict[str, int]
    aliases: dict[str, int]


def identify_genes(names: Iterable[str]) -> list[Gene | None]:
    """Return the gene of each of `names`, or None for an unknown or ambiguous name.

    Pass all the names of a table together: they determine whether its numbers are Entrez IDs, and
    whether `HER2` is a gene's old symbol or an antibody.

    >>> [gene.symbol for gene in identify_genes(["ENSG00000091831.24", "TP53|7157", "ORC6L"])]
    ['ESR1', 'TP53', 'ORC6']
    """
    table, parts = _load_gene_table(), [_split_name(name) for name in names]
    bare_ids, suffix_ids = _has_bare_entrez_ids(parts), _has_entrez_suffixes(parts)
    genes = [_resolve_gene(part, suffix_ids if part.symbol else bare_ids, table) for part in parts]
    current_count = sum(gene is not None and gene.name_type != OLD_SYMBOL for gene in genes)
    if current_count >= _MIN_CURRENT_FRACTION * len(genes):
        return genes
    return [gene if gene and gene.name_type != OLD_SYMBOL else None for gene in genes]


def match_genes(expected: Iterable[str], actual: Iterable[str]) -> list[tuple[int, int, str]]:
    """Return (index in `expected`, index in `actual`, name type) for each gene in both."""
    expected_genes, actual_genes = _find_gene_columns(expected), _find_gene_columns(actual)
    pairs = []
    for entrez in expected_genes.keys() & actual_genes.keys():
        (row, a), (column, b) = expected_genes[entrez], actual_genes[entrez]
        if not (_is_conflict(a.probe, b.probe) or _is_conflict(a.ensembl, b.ensembl)):
            types = a.name_type, b.name_type
            name_type = next((t for t in (OLD_SYMBOL, ENSEMBL, ENTREZ) if t in types), SYMBOL)
            pairs.append((row, column, name_type))
    return pairs


def _is_conflict(a: str, b: str) -> bool:
    return bool(a and b and a != b)


def _find_gene_columns(names: Iterable[str]) -> dict[int, tuple[int, Gene]]:
    """Map each Entrez ID to its only column, or else the only one under its current symbol."""
    genes = [(index, gene) for index, gene in enumerate(identify_genes(names)) if gene]
    current = [(i, gene) for i, gene in genes if gene.name_type == SYMBOL and not gene.probe]
    columns: dict[int, tuple[int, Gene]] = {}
    for candidates in (genes, current):
        counts = Counter(gene.entrez for _, gene in candidates)
        columns |= {gene.entrez: (i, gene) for i, gene in candidates if counts[gene.entrez] == 1}
    return columns


def _normalise_symbol(symbol: str) -> str:
    return _SEPARATORS.sub("-", symbol.upper())


def _split_name(name: str) -> _NameParts:
    name = name.strip().upper()
    if "_PAR_Y" in name:  # the empty copy, on the Y chromosome, of a gene on the X
        return _NameParts()
    head, separator, tail = name.partition("|")
    if ensembl := _ENSEMBL.fullmatch(head):
        return _NameParts(_normalise_symbol(tail), ensembl[1])
    if ensembl := _ENSEMBL.fullmatch(tail):
        return _NameParts(_normalise_symbol(head), ensembl[1])
    if number := _NUMBER.fullmatch(head):
        return _NameParts(_normalise_symbol(tail), number=int(number[1]))
    if number := _NUMBER.fullmatch(tail):
        return _NameParts(_normalise_symbol(head), number=int(number[1]), suffix=number[1])
    symbol, _, suffix = head.rpartition("_")
    if (
        not separator
        and symbol
        and _normalise_symbol(head) not in _load_gene_table().current
        and _NUMBER.fullmatch(suffix)
    ):
        return _NameParts(_normalise_symbol(symbol), number=int(float(suffix)), suffix=suffix)
    return _NameParts(_normalise_symbol(head), suffix=_normalise_symbol(tail))


def _resolve_gene(part: _NameParts, number_is_id: bool, table: _GeneTable) -> Gene | None:
    """Resolve `part`. An ID takes precedence over its symbol, which may have been reassigned."""
    if entrez := table.ensembl.get(part.ensembl):
        return Gene(entrez, table.symbols[entrez], ENSEMBL, part.ensembl)
    if number_is_id and part.number is not None and part.number in table.symbols:
        return Gene(part.number, table.symbols[part.number], ENTREZ)
    probe = "" if number_is_id and part.number is not None else part.suffix
    for name_type, lookup in ((SYMBOL, table.current), (OLD_SYMBOL, table.aliases)):
        if entrez := lookup.get(part.symbol):
            return Gene(entrez, table.symbols[entrez], name_type, part.ensembl, probe)
    placeholder = _PLACEHOLDER.fullmatch(part.symbol)
    if placeholder and (number := int(placeholder[1])) in table.symbols:
        return Gene(number, table.symbols[number], OLD_SYMBOL, part.ensembl, probe)
    return None


def _has_bare_entrez_ids(parts: list[_NameParts]) -> bool:
    """Return whether the bare numbers in `parts` are Entrez IDs.

    Most small integers are some gene's ID, so the match rate must exceed that of nearby integers.
    """
    numbers = np.unique([p.number for p in parts if p.number is not None and not p.symbol])
    if not len(numbers):
        return False
    ids = np.fromiter(_load_gene_table().symbols, int)  # sorted
    id_count, span = np.isin(numbers, ids).sum(), numbers[-1] - numbers[0] + 1
    if id_count == len(parts) and span > _ID_WINDOW * id_count:  # too few IDs for the test below
        return True
    low = np.maximum(numbers - _ID_WINDOW, numbers[0])
    high = np.minimum(numbers + _ID_WINDOW, numbers[-1]) + 1
    base_rate = np.mean((ids.searchsorted(high) - ids.searchsorted(low)) / (high - low))
    is_significant = binom.sf(id_count - 1, len(numbers), base_rate) < _MAX_CHANCE_PROBABILITY
    return bool(is_significant and id_count > len(numbers) * (1 + base_rate) / 2)


def _has_entrez_suffixes(parts: list[_NameParts]) -> bool:
    """Return whether most numbers paired with a symbol are its Entrez ID, and not a probe's."""
    table = _load_gene_table()
    matches = [
        entrez == part.number
        for part in parts
        if part.number is not None
        and (entrez := table.current.get(part.symbol) or table.aliases.get(part.symbol))
    ]
    return sum(matches) > len(matches) / 2


@cache
def _load_gene_table() -> _GeneTable:
    genes = pd.read_csv(BUILTIN / "genes.tsv.xz", sep="\t", index_col="entrez", na_filter=False)

    def split_column(column: str) -> pd.Series:
        return genes.loc[genes[column] != "", column].str.split("|").explode()

    current = genes["symbol"].map(_normalise_symbol)
    aliases = split_column("aliases").map(_normalise_symbol)
    aliases = aliases[~aliases.isin(current) & ~aliases.str.match(_AMBIGUOUS_ALIAS)]
    symbols = dict(zip(genes.index.tolist(), genes["symbol"], strict=True))
    return _GeneTable(
        symbols,
        _map_unique_names(current),
        _map_unique_names(split_column("ensembl")),
        _map_unique_names(aliases),
    )


def _map_unique_names(names: pd.Series) -> dict[str, int]:
    """Map each of `names` that belongs to exactly one gene to its Entrez ID."""
    pairs = names.rename("name").reset_index().drop_duplicates()
    pairs = pairs.drop_duplicates("name", keep=False)
    return dict(zip(pairs["name"], pairs["entrez"].tolist(), strict=True))

"""Validate the parameters of all chapters."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    ValidationError,
    field_validator,
)

from cmgl_utils.exceptions import ChapterError, ParameterError
from cmgl_utils.models.nn.device_names import validate_device


def _parse_list(value: Any) -> Any:
    """Parse `a,b` or `[a, b]`, which papermill passes as text. An existing path is not split."""
    if isinstance(value, list | tuple) or value is None:
        return value and [str(item) for item in value]
    text = str(value).strip()
    if Path(text).exists():
        return [text]
    try:
        return yaml.load(text if text.startswith("[") else f"[{text}]", yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ParameterError("should be a list such as a,b or [a, b]") from error


def _parse_proportions(value: Any) -> Any:
    """Parse `Luminal A=0.6,Luminal B=0.4` into a dictionary."""
    if not isinstance(value, str):
        return value
    pairs = [part.replace(":", "=").rpartition("=") for part in value.strip("{} ").split(",")]
    if not all(name for name, _, _ in pairs):
        raise ParameterError("should have the form 'Luminal A=0.6,Luminal B=0.4'")
    return {name.strip(" '\""): fraction for name, _, fraction in pairs}


def _coerce_text(value: Any) -> Any:
    """Convert a number or path to text: papermill parses a directory named 2024 as a number."""
    is_convertible = isinstance(value, int | float | Path) and not isinstance(value, bool)
    return str(value) if is_convertible else value


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ParameterError("should be an integer")
    return value


Names = Annotated[Annotated[list[str], Field(min_length=1)] | None, BeforeValidator(_parse_list)]
Text = Annotated[str | None, BeforeValidator(_coerce_text)]
Proportions = Annotated[dict[str, NonNegativeFloat] | None, BeforeValidator(_parse_proportions)]
Integer = Annotated[int, BeforeValidator(_reject_boolean)]


class Parameters(BaseModel):
    """The parameters of all chapters. Each declares its subset in its parameters cell."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    # The parameters that name a path or a catalogue entry.
    path_names: ClassVar[tuple[str, ...]] = (
        "model",
        "cohort",
        "cohorts",
        "source",
        "target",
        "gene_sets",
    )

    cohort: Text = None
    cohorts: Names = None
    source: Text = None
    target: Text = None
    label: Text = None
    batch_column: Text = None
    group_column: Text = None
    exclude_columns: Names = None
    time_unit: Literal["days", "months", "years"] | None = None
    covariates: Names = None
    endpoint: Text = None
    transfer: bool = False
    model: Text = None
    recipe: Literal["plus", "paper"] = "plus"
    gene_sets: Names = None
    harmonise: bool = False
    mix: Proportions = None
    anchor: Text = None
    n_groups: Annotated[Integer, Field(ge=2, le=50)] | None = None
    measure: str = "cosine-similarity"
    panel: Integer = Field(20, ge=1, le=1000)
    coverage: float = Field(0.9, gt=0, lt=1)
    n_folds: Integer = Field(5, ge=2, le=100)
    budget: Literal["smoke", "quick", "full"] = "quick"
    seed: Integer = Field(42, ge=0, le=2**31)
    output_dir: Annotated[str, BeforeValidator(_coerce_text), Field(min_length=1)] = "cmgl-output"
    device: str = "auto"
    n_jobs: Integer = Field(-1, ge=-1)
    scheduler: Text = None

    @property
    def column_roles(self) -> dict[str, Any]:
        """The column roles that are set, as keyword arguments of `load_cohort`."""
        names = {"batch_column", "group_column", "exclude_columns", "time_unit"}
        return self.model_dump(include=names, exclude_none=True)

    @field_validator("n_jobs")
    @classmethod
    def _validate_n_jobs(cls, value: int) -> int:
        if value == 0:
            raise ParameterError("should be a number of cores, or -1 for all")
        return value

    @field_validator("device")
    @classmethod
    def _validate_device(cls, value: str) -> str:
        validate_device(value)
        return value

    @field_validator("measure")
    @classmethod
    def _validate_measure(cls, value: str) -> str:
        from cmgl_utils.graphs.measures import MeasureName  # slow to import

        if value not in get_args(MeasureName):
            raise ParameterError(f"should be one of {', '.join(get_args(MeasureName))}")
        return value


class StudyParameters(Parameters):
    """The parameters of chapters 12 and 13, which take lists of studies."""

    cohort: Names = None  # type: ignore[assignment]
    source: Names = None  # type: ignore[assignment]
    target: Names = None  # type: ignore[assignment]


class OutcomeParameters(Parameters):
    """The parameters of chapter 15, whose `target` is a clinical column."""

    path_names = ("cohort",)


_SCHEMAS: dict[str, type[Parameters]] = {
    "12_other_labs": StudyParameters,
    "13_few_labels": StudyParameters,
    "15_outcomes": OutcomeParameters,
}


def validate_parameters(chapter: str, values: Mapping[str, Any]) -> Parameters:
    """Return `values` as `Parameters`, or raise a `ChapterError` that names `chapter`."""
    values = {name: None if value == "None" else value for name, value in values.items()}
    try:
        parameters = _SCHEMAS.get(chapter, Parameters).model_validate(values)
    except ValidationError as error:
        details = [f"{e['loc'][0]}={e['input']!r} ({e['msg']})" for e in error.errors()]
        raise ChapterError(f"{chapter}: bad parameter {'; '.join(details)}.") from None
    if parameters.mix and parameters.anchor:
        raise ChapterError(f"{chapter}: set the parameter mix or anchor, and not both.")
    return parameters


def require_files(chapter: str, parameters: Parameters) -> None:
    """Raise `ChapterError` for `chapter` if a path in `parameters` does not exist.

    A catalogue name is accepted instead of a path. The message has the absolute path.
    """
    for name in parameters.path_names:
        values = getattr(parameters, name)
        for value in [values] if isinstance(values, str) else values or ():
            path, is_file = Path(value).expanduser(), name in ("model", "gene_sets")
            if path.is_file() if is_file else path.exists():
                continue
            catalogue = _list_catalogue_names(name)
            if (value if is_file else value.lower()) not in catalogue:
                matches = get_close_matches(value.lower(), catalogue, 1)
                hint = f" Did you mean {matches[0]}?" if matches else ""
                if catalogue and not matches:
                    choices = (
                        ", ".join(catalogue) if is_file else "the names that `cmgl fetch` lists"
                    )
                    hint = f" Nor is it one of {choices}."
                raise ChapterError(
                    f"{chapter}: bad parameter {name}={value!r}. There is no "
                    f"{'file' if is_file else 'folder or file'} {path.absolute()}.{hint}"
                )


def _list_catalogue_names(parameter: str) -> list[str]:
    """Return the names that `parameter` accepts instead of a path."""
    if parameter == "model":
        return []
    from cmgl_utils.datasets.catalogue import COHORTS, GENE_SETS  # slow to import

    if parameter != "gene_sets":
        return list(COHORTS)
    from cmgl_utils.datasets.gene_sets import GENE_ONTOLOGY

    return [*GENE_ONTOLOGY, *GENE_SETS]


def reject_unknown_parameters(chapter: str, names: list[str], declared: list[str]) -> None:
    """Raise `ChapterError` for `chapter` if any of `names` is not in `declared`."""
    if unknown := [name for name in names if name not in declared]:
        raise ChapterError(
            f"{chapter}: unknown parameter {', '.join(map(repr, unknown))}. "
            f"The parameters are {', '.join(declared)}."
        )

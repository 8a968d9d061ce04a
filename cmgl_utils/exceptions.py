"""The package's errors and warnings. Control flow depends on these classes, never on a message."""


class CmglError(ValueError):
    """Invalid input. The message names the cause, so notebooks show it without a traceback."""


class ParameterError(CmglError):
    """An argument, recipe field or chapter parameter has an invalid value."""


class FileFormatError(CmglError):
    """A file is missing, corrupt, ambiguous or not in a supported format."""


class DataError(CmglError):
    """A cohort is invalid, or does not support the requested analysis."""


class UnknownGenesError(DataError):
    """Too few features are genes of the gene-set library."""


class DistributionShiftError(DataError):
    """A cohort is on another scale than the training data, or mostly out of distribution.

    Attributes:
        cause: the message without the advice on other laboratories.
    """

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"{self.cause} For data from another laboratory or platform, run chapter 12: "
            "`cmgl run 12 -p source TRAINING_COHORT -p cohort NEW_COHORT`. In Python, use "
            '`harmonise(cohort, model)` for a whole cohort, or train `CMGL(recipe="portable")` for '
            "single patients."
        )


class TissueMismatchError(DataError):
    """A cohort failed the tissue check. `reason` is the cause, without the cohort's name."""

    def __init__(self, cohort_name: str, reason: str) -> None:
        super().__init__(cohort_name, reason)
        self.reason = reason

    def __str__(self) -> str:
        return (
            f"{self.args[0]}: no call can be made, because {self.reason}. Use a model of this "
            "cohort's cancer, or correct the omic or leave it out. `check=False` returns the "
            "model's output regardless."
        )


class ModelFileError(CmglError):
    """A model file is missing, corrupt, or of a newer format version."""


class ChapterError(CmglError):
    """A chapter cannot start, or cannot save its results."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows instead of a traceback."""
        return [str(self)]


class CmglWarning(UserWarning):
    """The base class of the package's warnings."""


class IncompleteWarning(CmglWarning):
    """Some patients were classified without one of their omics, or without part of a panel."""


class MeanImputationWarning(IncompleteWarning):
    """The paper recipe imputed an absent omic with the training mean."""


class AssumedMixWarning(CmglWarning):
    """`harmonise` could not estimate a cohort's class proportions."""


class CentredWarning(CmglWarning):
    """The portable recipe was trained on centred features, whose order it cannot use."""


class DiscoveryWarning(CmglWarning):
    """`discover` found no stable groups, or groups that it cannot separate from a batch."""


class ExtrapolationWarning(CmglWarning):
    """Survival was predicted for a time after the training patients' follow-up."""

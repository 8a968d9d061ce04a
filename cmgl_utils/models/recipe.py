"""The hyperparameters of CMGL. An ablation is a `dataclasses.replace` of a recipe."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from cmgl_utils.data.options import Options
from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.exceptions import ParameterError
from cmgl_utils.graphs.measures import MeasureName
from cmgl_utils.graphs.neighbours import Rule
from cmgl_utils.models.nn.schedule import Schedule

Fraction = Annotated[float, Field(ge=0, lt=1)]
NeighbourCounts = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


@dataclass(frozen=True)
class Learned(Options):
    """The paper's Stage 1: evidential networks and a quality estimator (its section 2.3).

    Attributes:
        edl_weight: the weight of the evidential deep learning (EDL) loss.
        anneal: the number of epochs over which the EDL loss's KL term is phased in.
        class_weight: the weight of the cross-entropy in the loss of Stage 1.
        diversity_weight: the weight of the diversity loss on the confidences.
        schedule: the training schedule of Stage 1.
    """

    edl_weight: NonNegativeFloat = 1.5
    anneal: PositiveInt = 50
    class_weight: NonNegativeFloat = 1.5
    diversity_weight: NonNegativeFloat = 1.0
    schedule: Schedule = Schedule(150, 5e-4, plateau=20, clip=True)


@dataclass(frozen=True)
class Pooled(Options):
    """Stage 1 of CMGL+: linear evidence per omic, combined by stacking.

    Attributes:
        out_of_fold: fit the stacking weights on out-of-fold evidence, instead of in-sample.
        weighting: weight features by how well they separate the classes within the fold.
        typicality: down-weight a profile that is atypical of the training profiles.
        balanced: give the patients of a rare class larger sample weights in stacking.
    """

    out_of_fold: bool = True
    weighting: bool = True
    typicality: bool = True
    balanced: bool = True


@dataclass(frozen=True)
class BaseRecipe(Options):
    """The hyperparameters common to all recipes.

    Attributes:
        preprocessing: the steps applied to each omic.
        stage1: the hyperparameters of Stage 1.
        omics: the names of the omics to use; `None` for all.
    """

    preprocessing: Preprocessing = Preprocessing()
    stage1: Learned | Pooled = Pooled()
    omics: Annotated[tuple[str, ...], Field(min_length=1)] | None = field(
        default=None, kw_only=True
    )

    def capped(self, epochs: int | None) -> Self:
        """Limit the training time.

        Args:
            epochs: the maximum number of epochs of each stage; `None` for no limit.

        Returns:
            The recipe with its schedules limited to `epochs`.
        """
        return self


@dataclass(frozen=True)
class GraphRecipe(BaseRecipe):
    """The hyperparameters of a recipe whose Stage 2 has a patient graph and a network.

    Attributes:
        hidden: the width of the network's first layer.
        dropout: the network's dropout rate.
        graph: how the omics' k-nearest-neighbour graphs are merged: `"intersection"`, `"union"`,
            or `"none"` for no edges.
        measure: a similarity measure for all omics, or `(omic, measure)` pairs.
        ks: the neighbour counts.
        smoothing: the label smoothing of the cross-entropy.
        schedule: the network's training schedule.
    """

    hidden: PositiveInt = 256
    dropout: Fraction = 0.7
    graph: Rule = "intersection"
    measure: MeasureName | tuple[tuple[str, MeasureName], ...] = "cosine-similarity"
    ks: NeighbourCounts = (7, 11, 15, 19, 23)
    smoothing: Fraction = 0.1
    schedule: Schedule = Schedule(500, 5e-4, 5e-4, patience=50, plateau=30, clip=True)

    def capped(self, epochs: int | None) -> Self:
        stage1 = self.stage1
        if isinstance(stage1, Learned):
            stage1 = replace(stage1, schedule=stage1.schedule.capped(epochs))
        return replace(self, stage1=stage1, schedule=self.schedule.capped(epochs))

    def list_measures(self, omics: list[str]) -> list[str]:
        """Return the name of the similarity measure of each of `omics`."""
        if isinstance(self.measure, str):
            return [self.measure] * len(omics)
        if unknown := set(dict(self.measure)) - set(omics):
            raise ParameterError(f"measure names {sorted(unknown)}, but the omics are {omics}.")
        return [dict(self.measure).get(omic, "cosine-similarity") for omic in omics]


@dataclass(frozen=True)
class Recipe(GraphRecipe):
    """The authors' model. It extends `GraphRecipe`, and its defaults are `PAPER`.

    A Stage 2 is trained at each of `ks`, and the one with the best validation score is used.

    Attributes:
        confidence: `"frozen"` from Stage 1, `"uniform"`, or trained `"joint"` with Stage 2.
        width: the width of each omic encoder's second layer, and of an omic's token.
        attention: apply self-attention across a patient's omics.
        self_loops: include each patient in their neighbourhood (Algorithm S2, line 8).
        class_weight: the weight of the cross-entropy in the loss of Stage 2.
        contrast_weight: the weight of the contrastive loss.
        contrast_size: the contrastive loss samples at most this many patients per epoch, since
            its memory is quadratic in their number.

    >>> from dataclasses import replace
    >>> replace(PAPER, graph="none").graph
    'none'
    """

    stage1: Learned = Learned()
    confidence: Literal["frozen", "uniform", "joint"] = "frozen"
    width: Annotated[int, Field(ge=4)] = 128
    attention: bool = True
    self_loops: bool = True
    class_weight: NonNegativeFloat = 3.0
    contrast_weight: NonNegativeFloat = 1.0
    contrast_size: PositiveInt = 8192


@dataclass(frozen=True)
class PlusRecipe(GraphRecipe):
    """CMGL+. It extends `GraphRecipe`, and its defaults are `PLUS`.

    Its Stage 2 has two components, each trained only if the cohort supports it. With many
    unlabelled patients, self-training runs over the graph that `graph`, `measure` and `ks`
    define. With 1,000 labelled patients or more, a multilayer perceptron (MLP) of at most `hidden`
    units is trained with `dropout`, `smoothing` and `schedule`.

    Attributes:
        prior: include the stacked evidence of Stage 1 in the logits. If false, the MLP is trained
            on a cohort of any size.
        correction: train Stage 2, and include it in the logits.
    """

    preprocessing: Preprocessing = Preprocessing(clip=5.0)
    stage1: Pooled = Pooled()
    hidden: PositiveInt = 512
    dropout: Fraction = 0.1
    graph: Rule = "union"
    ks: NeighbourCounts = (10,)
    smoothing: Fraction = 0.15
    schedule: Schedule = Schedule(150, 1e-2, 1.5e-3, period=150)
    prior: bool = True
    correction: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.schedule.patience or self.schedule.every > 1:
            raise ParameterError(
                "CMGL+ has no validation set, so its schedule takes no `patience` or `every`."
            )
        if not (self.prior or self.correction):
            raise ParameterError(
                "prior=False with correction=False is not allowed: neither stage would affect the "
                "probabilities. Set at least one of them to True."
            )


@dataclass(frozen=True)
class PortableRecipe(BaseRecipe):
    """CMGL+ for single patients from other platforms. Its defaults are `PORTABLE`.

    It reads only the ranks of the features within each profile. Every weight and threshold is
    fitted on held-out training patients under a simulated platform shift.

    Attributes:
        shift: the size of the simulated shift; 1 is about that between two RNA-seq laboratories.
        penalties: the L2 penalties, for inputs whose variances sum to 1. One logistic regression
            is fitted for each.
        components: the number of principal components of each omic that the regressions read.
        fading: ignore how strongly a profile expresses the mean training profile, which is
            attenuated on any other platform.
    """

    preprocessing: Preprocessing = Preprocessing(quantile=True, standardise=False)
    stage1: Pooled = Pooled(typicality=False, balanced=False)
    shift: NonNegativeFloat = 1.0
    penalties: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.004, 0.016, 0.064)
    components: PositiveInt = 100
    fading: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.stage1.out_of_fold and self.stage1.weighting):
            raise ParameterError(
                "The portable recipe ignores stage1.out_of_fold and .weighting: leave them True."
            )


@dataclass(frozen=True)
class Version1Recipe(Recipe):
    """The recipe of a CMGL+ model file of format version 1."""

    stage1: Pooled = Pooled()  # type: ignore[assignment]
    components: PositiveInt | None = 32
    members: PositiveInt = 5
    prior: bool = True
    correction: bool = True


PAPER, PLUS, PORTABLE = Recipe(), PlusRecipe(), PortableRecipe()
RECIPES = {"paper": PAPER, "plus": PLUS, "portable": PORTABLE}


def as_recipe(recipe: str | BaseRecipe) -> BaseRecipe:
    """Return `recipe` if it is a recipe object, and otherwise the recipe of that name."""
    if isinstance(recipe, BaseRecipe):
        return recipe
    if recipe not in RECIPES:
        raise ParameterError(
            f"Unknown recipe {recipe!r}: choose from {list(RECIPES)}, or pass a recipe object."
        )
    return RECIPES[recipe]

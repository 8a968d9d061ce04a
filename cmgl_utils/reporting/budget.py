"""The compute budgets, which set how much of the papers' protocol a run executes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from cmgl_utils.models.estimator import Estimator
from cmgl_utils.models.methods import METHODS, make_method
from cmgl_utils.models.recipe import PAPER, RECIPES, BaseRecipe


@dataclass(frozen=True)
class Budget:
    """The fold, seed and epoch counts of a run.

    Attributes:
        name: the value of the `budget` parameter.
        n_folds: the number of cross-validation folds.
        repeats: the number of seeds over which a headline comparison is repeated.
        epochs: the maximum epoch count of each phase of neural training, or None for no limit.
        ks: the candidate neighbour counts of the paper recipe.
        splits: the similarity study's number of random splits, in its protocol and in the book's.
    """

    name: str
    n_folds: int
    repeats: int
    epochs: int | None
    ks: tuple[int, ...]
    splits: tuple[int, int]

    @property
    def is_full(self) -> bool:
        """Whether this is the `full` budget."""
        return self.name == "full"

    def list_seeds(self, seed: int) -> list[int]:
        """Return `repeats` consecutive seeds, starting at `seed`."""
        return list(range(seed, seed + self.repeats))

    def get_recipe(self, name: str) -> BaseRecipe:
        """Return the recipe `name`, limited to this budget."""
        if name == "paper":
            return replace(PAPER.capped(self.epochs), ks=self.ks)
        return RECIPES[name].capped(self.get_epoch_cap("cmgl-plus"))

    def get_epoch_cap(self, method: str) -> int | None:
        """Return the maximum epoch count of `method`, or None for no limit."""
        return self.epochs and self.epochs * METHODS[method].epoch_scale

    def make_methods(self, names: Iterable[str], device: str) -> dict[str, Estimator]:
        """Return an estimator on `device` for each of `names`, limited to this budget."""
        methods = {name: make_method(name, self.get_epoch_cap(name), device) for name in names}
        if "cmgl-paper" in methods:
            methods["cmgl-paper"].set_params(recipe=self.get_recipe("paper"))
        return methods


BUDGETS = {
    "smoke": Budget("smoke", 2, 1, 2, (7,), (2, 2)),
    "quick": Budget("quick", 3, 1, 70, (7, 19), (3, 6)),
    "full": Budget("full", 5, 3, None, PAPER.ks, (5, 20)),
}

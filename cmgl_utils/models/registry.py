"""The recipe class and the network class of each recipe kind."""

from importlib import import_module

from cmgl_utils.models.network import Network
from cmgl_utils.models.outcomes.recipe import OutcomeRecipe
from cmgl_utils.models.recipe import BaseRecipe, PlusRecipe, PortableRecipe, Recipe, Version1Recipe

# The `kind` in a model file: the recipe class, and the module and name of the network class.
KINDS: dict[str, tuple[type[BaseRecipe], str, str]] = {
    "paper": (Recipe, "paper.network", "PaperNetwork"),
    "plus": (PlusRecipe, "plus.network", "PlusNetwork"),
    "portable": (PortableRecipe, "portable.network", "PortableNetwork"),
    "outcome": (OutcomeRecipe, "outcomes.network", "ScoreNetwork"),
    "plus-1": (Version1Recipe, "serialization.version_1", "Version1Network"),
}


def get_recipe_kind(recipe: BaseRecipe) -> str:
    """Return the key of `KINDS` for `recipe`."""
    return next(name for name, (kind, _, _) in KINDS.items() if type(recipe) is kind)


def get_network_class(recipe: BaseRecipe) -> type[Network]:
    """Return the network class of `recipe`, imported lazily: torch-geometric takes seconds."""
    _, module, name = KINDS[get_recipe_kind(recipe)]
    return getattr(import_module(f"cmgl_utils.models.{module}"), name)

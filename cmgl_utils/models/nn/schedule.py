"""The epoch count, learning rate and optimiser settings of a network."""

from dataclasses import dataclass, replace
from typing import Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from cmgl_utils.data.options import Options


@dataclass(frozen=True)
class Schedule(Options):
    """The settings of training with Adam.

    An epoch is one step. It uses all training patients, except in the MLP of CMGL+, which takes the
    next minibatch if there are 2,000 or more.

    Attributes:
        epochs: the maximum number of epochs.
        rate: the initial learning rate.
        weight_decay: the coefficient of the weight decay.
        patience: stop early after this many epochs without a better validation score.
        plateau: halve `rate` after this many epochs without a better validation score or, if there
            is no validation, a lower loss.
        every: the number of epochs between validations.
        clip: clip the gradient norm at max(5, mean + 2 SD of the previous ten norms).
        decoupled: apply weight decay as in AdamW, and not as an L2 penalty.
        period: anneal `rate` along a cosine that reaches zero after this many epochs.
        mixed: train in bfloat16 if the hardware supports it. Prediction is always in float32.
    """

    epochs: NonNegativeInt
    rate: NonNegativeFloat
    weight_decay: NonNegativeFloat = 0.0
    patience: PositiveInt | None = None
    plateau: PositiveInt | None = None
    every: PositiveInt = 1
    clip: bool = False
    decoupled: bool = False
    period: PositiveInt | None = None
    mixed: bool = True

    def capped(self, epochs: int | None) -> Self:
        """Return a copy that trains for at most `epochs` epochs; `None` sets no limit."""
        return replace(self, epochs=min(epochs or self.epochs, self.epochs))

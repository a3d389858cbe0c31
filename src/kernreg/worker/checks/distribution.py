"""Comparing the draws of a random output with the distribution that they should have.

Each draw is turned into its quantile. If the kernel is right, the quantiles of all rows and calls
are uniform on [0, 1], whatever the distributions, which a Kolmogorov-Smirnov test checks. That
catches a greedy sampler, a lost cut-off or a wrong temperature, but may miss a fault in a few rows.
"""

import math
from typing import Any

import torch

from kernreg.worker.call import seeded
from kernreg.workload import WrongOutput

# This is the probability that a right kernel is called wrong.
_FALSE_ALARM = 1e-9
# No value of a continuous distribution is taken to be likelier than this, once it is rounded.
_LIKELIEST_FLOAT = 0.5


def probabilities(distribution: Any) -> torch.Tensor | None:
    """Return the probabilities of the outcomes 0, 1, 2… along the last dimension, if discrete."""
    kind = type(distribution).__name__
    if kind == "Bernoulli":
        return torch.stack([1 - distribution.probs, distribution.probs], dim=-1).detach()
    return distribution.probs.detach() if kind == "Categorical" else None


def example(distribution: Any) -> torch.Tensor:
    """Return the same draw each time."""
    with seeded():
        draw: torch.Tensor = distribution.sample()
    return draw


def can_test(distribution: Any) -> bool:
    if probabilities(distribution) is not None:
        return True
    try:
        distribution.cdf(example(distribution))
    except NotImplementedError:
        return False
    return not distribution.support.is_discrete


def require_shape(output: torch.Tensor, distribution: Any) -> None:
    shape, wanted = tuple(output.shape), tuple(distribution.batch_shape)
    # One distribution may stand for any number of values.
    if shape != wanted and (wanted or not output.numel()):
        raise WrongOutput(f"the output has shape {shape}, and its distribution {wanted}")


def verify(draws: torch.Tensor, distribution: Any, tolerance: float) -> None:
    """Test the stacked outputs of many calls. A share of `tolerance` of them may be misplaced."""
    draws, count = draws.double(), draws.numel()
    if unwritten := int((~draws.isfinite()).sum()):
        raise WrongOutput(f"{unwritten} of {count} draws are unwritten, NaN or infinite")
    if (table := probabilities(distribution)) is not None:
        quantiles, chances = _discrete(draws.to(table.device), table.double())
    else:
        typical = example(distribution)
        possible = distribution.support.check(draws := draws.to(typical.device))
        quantiles = distribution.cdf(torch.where(possible, draws, typical))
        chances = possible * _LIKELIEST_FLOAT
    if (impossible := int((chances == 0).sum())) > tolerance * count:
        raise WrongOutput(f"{impossible} of {count} draws have a probability of zero")
    if draws[0].equal(draws[1]) and chances[0][chances[0] > 0].prod() < _FALSE_ALARM:
        raise WrongOutput("two calls draw the same values, as with a generator that is stuck")

    ordered = quantiles.flatten().sort().values
    uniform = (torch.arange(count, dtype=torch.float64, device=ordered.device) + 0.5) / count
    distance = float((ordered - uniform).abs().max()) + 0.5 / count
    # This is the Dvoretzky-Kiefer-Wolfowitz bound.
    allowed = math.sqrt(math.log(2 / _FALSE_ALARM) / (2 * count)) + tolerance
    if distance > allowed:
        raise WrongOutput(
            f"the distribution of {count} draws is {distance:.3g} from the reference's, and "
            f"{allowed:.3g} is allowed"
        )


def _discrete(draws: torch.Tensor, table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each draw's quantile and its probability.

    Outcomes are ordered from the likeliest down, so that a wrong temperature or cut-off shows most.
    A draw lands at random within its outcome's share, which makes the quantiles continuous.
    """
    chances, order = table.sort(descending=True, stable=True)
    below = torch.empty_like(table).scatter_(-1, order, chances.cumsum(-1) - chances)
    index = draws.clamp(0, table.shape[-1] - 1).long()
    start, chance = (
        t.expand(*index.shape[1:], -1).gather(-1, index.movedim(0, -1)).movedim(-1, 0)
        for t in (below, table)
    )
    generator = torch.Generator().manual_seed(1)
    within = torch.rand(index.shape, dtype=torch.float64, generator=generator)
    return start + chance * within.to(table.device), chance * (index == draws)

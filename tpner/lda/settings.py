"""Settings of the miner: the `lda` table of a method's settings."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from tpner.config import Config


class MinerSettings(Config):
    passes: PositiveInt = 10
    alpha: PositiveFloat = 0.3
    """Dirichlet prior on a text's topics."""
    beta: PositiveFloat = 0.01
    """Dirichlet prior on a topic's words, before the labelled texts seed it."""
    context_weight: NonNegativeFloat = 0.5
    """Pseudo-count that a word outside a mention adds to its type. A word inside adds 1."""
    min_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Minimum share of a word's occurrences that a type's topic must have to list the word."""
    stop_words: tuple[str, ...] = ()
    """Excluded, in addition to the built-in function words."""

"""What a method's training function is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tpner.inference.recognizer import Recognizer
from tpner.lda.topics import Topics
from tpner.templates.schema import Schema
from tpner.text.examples import Example
from tpner.text.tokens import Tokens


@dataclass(frozen=True, kw_only=True)
class TrainingInputs:
    examples: Sequence[Example]
    """None is longer than `window_size`."""
    unlabelled: Sequence[Tokens] = ()
    held_out: Sequence[Tokens] = ()
    """Texts whose labels are not trained on, for checks that need no labels."""
    window_size: int
    schema: Schema
    topics: Topics = field(default_factory=dict)
    """Words that the user chose, which replace the mined ones of the same type."""
    backbone: Path | None
    backbone_schema: Schema | None = None
    """Set if `backbone` is a model of this family whose heads training continues from."""
    seed: int
    device: str
    progress: bool
    on_epoch_end: Callable[[Recognizer], float | None] = lambda _: None
    """Takes the recognizer as it stands, and returns its F1 on the dev set if there is one."""

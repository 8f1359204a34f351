"""Suggestions that take in each accepted text at once, with no gradient step."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tpner.labelling.mention_memory import combine_with_memory
from tpner.model import Model
from tpner.records import Entity, Record
from tpner.suggestion import UNCERTAINTY_THRESHOLD, match_schema
from tpner.templates.schema import PartialSchema

_SNAPSHOT_COUNT = 20
"""Earlier models that are kept, so that an undo encodes nothing again."""
_MAX_REBUILD_EXAMPLES = 200


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """The state of a session at one `version`."""

    records: Sequence[Record] = ()
    schema: PartialSchema = field(default_factory=PartialSchema)
    type_ids: Mapping[str, str] = field(default_factory=dict)
    """By name. A type's id survives a rename."""
    version: int = -1


class Suggester:
    """Suggests the types of `current.schema`.

    Args:
        model: With None, only the schema's rules and the accepted mentions are used.
        trained: What `model` was trained on.
    """

    def __init__(self, model: Model | None, trained: TrainingData, current: TrainingData) -> None:
        self._schema, self._trained_records = current.schema, frozenset(trained.records)
        self._snapshots = deque[tuple[list[Record], Model]](maxlen=_SNAPSHOT_COUNT)
        self._base: Model | None = None
        # A type that was renamed after training keeps its weights, under its earlier name.
        trained_names = {type_id: name for name, type_id in trained.type_ids.items()}
        self._current_names = {
            trained_names[type_id]: name
            for name, type_id in current.type_ids.items()
            if type_id in trained_names and trained_names[type_id] not in current.type_ids
        }
        if model:
            earlier_names = {name: earlier for earlier, name in self._current_names.items()}
            types = {earlier_names.get(k, k): t for k, t in (current.schema.types or {}).items()}
            if not model.can_add_types:
                types = {name: given for name, given in types.items() if name in model.labels}
            if types:
                self._base = model.with_types(current.schema.model_copy(update={"types": types}))

    def get_model(self, accepted: Sequence[Record]) -> Model | None:
        """Return the model, with the `accepted` texts that it is not trained on as examples."""
        if self._base is None or not self._base.can_add_types:
            return self._base
        examples = [r for r in accepted if r.entities and r not in self._trained_records]
        while self._snapshots:
            included, model = self._snapshots[-1]
            if included == examples[: len(included)]:
                new_examples = examples[len(included) :]
                break
            self._snapshots.pop()
        else:
            model, new_examples = self._base, examples[-_MAX_REBUILD_EXAMPLES:]
        if new_examples:
            model = model.with_examples(new_examples)
            self._snapshots.append((examples, model))
        return model

    def suggest_entities(self, text: str, accepted: Sequence[Record]) -> list[Entity]:
        if model := self.get_model(accepted):
            [prediction] = model.with_threshold(UNCERTAINTY_THRESHOLD).predict([text])
        else:
            [prediction] = match_schema([Record(text)], self._schema)
        names = self._current_names
        entities = tuple(replace(e, label=names.get(e.label, e.label)) for e in prediction.entities)
        return combine_with_memory(Record(text, entities), accepted)

"""A schema: the entity types of a task, how prompts speak of them, and rules that find them."""

import logging
from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import Field

from tpner.config import Config, read_toml
from tpner.errors import ConfigError
from tpner.templates.rules import Rules, TypeRules, Word, add_dictionary
from tpner.templates.template import Templates, read_default_templates
from tpner.text.tokens import Language, tokenize

log = logging.getLogger(__name__)


class EntityType(Config):
    """A type that a model's network finds."""

    wording: str = Field(pattern=r"\S")
    """What fills the {label} slot."""
    description: str = ""
    examples: tuple[Word, ...] = ()
    """Mentions to learn from, besides those in the data."""
    trained: bool = True
    """If false, its weights come from the type encoder alone."""


class GivenType(TypeRules):
    """A type as a user writes it."""

    wording: str | None = Field(default=None, pattern=r"\S")
    description: str = ""
    examples: tuple[Word, ...] = ()

    @property
    def has_only_rules(self) -> bool:
        has_prompt = self.wording or self.description or self.examples
        return bool(self.words or self.patterns) and not has_prompt

    def complete(self, label: str, *, trained: bool) -> EntityType:
        wording = self.wording or label.replace("_", " ").lower().strip() or label
        if not tokenize(wording):
            raise ConfigError(f"The type name {label!r} is blank. Give it visible characters.")
        return EntityType(
            wording=wording, description=self.description, examples=self.examples, trained=trained
        )


class PartialSchema(Config):
    """A schema as a user writes it. Whatever it leaves out follows from the data."""

    language: Language | None = None
    types: dict[str, GivenType] | None = None
    templates: Templates | None = None
    nested: bool | None = None
    """Whether an entity may lie inside another. Unset, it does if one in the data does."""
    lists_all_types: bool = True
    """False when `types` are only those that a dictionary names."""

    def rules(self) -> Rules:
        return Rules.from_types(self.types or {})

    def list_types(self) -> dict[str, GivenType]:
        """Return the types for a network to find: all but those that have only rules."""
        return {label: t for label, t in (self.types or {}).items() if not t.has_only_rules}


class _SchemaFile(PartialSchema):
    dictionary: str | None = None
    """A file of more words, relative to the schema's own directory."""


type SchemaSource = PartialSchema | str | PathLike[str]
type TypesSource = SchemaSource | Sequence[str]


class Schema(Config):
    language: Language
    types: dict[str, EntityType]
    hidden_types: dict[str, EntityType] = Field(default_factory=dict)
    """Trained types that are not reported. They still compete with the others for spans."""
    templates: Templates
    nested: bool = False
    rules: Rules = Rules()
    """They may have types that the network does not find."""

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.types)

    @property
    def model_types(self) -> dict[str, EntityType]:
        """The types that the network scores, in the order of its weights."""
        return dict(sorted((self.hidden_types | self.types).items()))

    def mark_trained(self) -> Self:
        """Return the schema of a model that has trained the weights of all these types."""
        types = {label: t.model_copy(update={"trained": True}) for label, t in self.types.items()}
        return self.model_copy(update={"types": types})

    def select_types(self, source: TypesSource) -> Self:
        """Return a schema of exactly these types. A trained type stays as it was trained."""
        given, known = read_types(source), self.model_types
        if not given.types:
            raise ConfigError("There is no type to find. Name at least one, as in 银行,费用.")
        types = {}
        for label, entity_type in sorted(given.types.items()):
            is_bare_name = entity_type == GivenType()
            if label in known and (known[label].trained or is_bare_name):
                types[label] = known[label]
            elif not (entity_type.has_only_rules or (is_bare_name and label in self.rules.labels)):
                types[label] = entity_type.complete(label, trained=False)
        hidden = {label: t for label, t in known.items() if t.trained and label not in types}
        rules = self.rules.select_labels(given.types)
        changes = {
            "types": types,
            "hidden_types": hidden,
            "rules": rules if given.rules() == Rules() else rules.replace_with(given.rules()),
            "nested": self.nested or bool(given.nested),
            "templates": self.templates if known else given.templates or self.templates,
        }
        return self.model_copy(update=changes)


def read_schema(source: SchemaSource) -> PartialSchema:
    """Read a TOML file's schema, with its dictionary's words merged in."""
    if isinstance(source, PartialSchema):
        return source
    path = Path(source)
    given = _SchemaFile.parse(read_toml(path), source=path)
    values = given.model_dump(mode="json", exclude={"dictionary"})
    if given.dictionary:
        values["lists_all_types"] = bool(given.types)
        values["types"] = add_dictionary(values["types"], path.parent / given.dictionary)
    schema = PartialSchema.parse(values, source=path)
    schema.rules()  # Raises if a word has two types.
    return schema


def read_types(source: TypesSource) -> PartialSchema:
    """Like `read_schema`, but a list of names is accepted too."""
    if isinstance(source, str) and not Path(source).suffix and not Path(source).exists():
        raise ConfigError(f"{source!r} is not a schema file. Give type names as a list of strings.")
    if isinstance(source, PartialSchema | str | PathLike):
        return read_schema(source)
    return PartialSchema.parse({"types": {name: {} for name in source}}, source="Types")


def complete_schema(
    given: PartialSchema,
    labels: Collection[str],
    language: Language,
    *,
    nested: bool = False,
    inherited: Schema | None = None,
    can_encode_types: bool = False,
) -> Schema:
    """Return the schema of a model that is trained on mentions of `labels`.

    Args:
        inherited: The schema of the model that training starts from, whose types are kept.
        can_encode_types: Whether the model can find a type that has no mention.
    """
    listed = given.types or {}
    old_types = inherited.model_types if inherited else {}
    if listed and given.lists_all_types and (missing := set(labels) - {*listed, *old_types}):
        raise ConfigError(
            f"The data has types that the schema lacks: {', '.join(sorted(missing))}. "
            "Add them to its [types], or correct the labels."
        )
    unlabelled = given.list_types().keys() - {*labels, *old_types}
    if unlabelled and not can_encode_types:
        if unreachable := sorted(unlabelled - set(given.rules().labels)):
            log.warning(
                "No mention of %s in the data, so the model leaves it out.", ", ".join(unreachable)
            )
        unlabelled = set()
    types = {
        label: listed.get(label, GivenType()).complete(label, trained=label in labels)
        for label in {*labels, *unlabelled}
    }
    for label, old in old_types.items():
        types[label] = old.model_copy(update={"trained": old.trained or label in labels})
    language = given.language or (inherited.language if inherited and old_types else language)
    templates = inherited.templates if inherited and old_types else read_default_templates(language)
    has_rules = given.rules() != Rules()
    return Schema(
        language=language,
        types=dict(sorted(types.items())),
        templates=given.templates or templates,
        nested=nested,
        rules=inherited.rules if inherited and not has_rules else given.rules(),
    )

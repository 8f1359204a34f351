"""Request and response bodies, as OpenAPI describes them."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Discriminator, Field, StringConstraints, Tag

from tpner.records import Explanation

MAX_NAMES = 50
MAX_NAME_CHARACTERS = 50
MAX_ID_CHARACTERS = 200

Name = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=MAX_NAME_CHARACTERS, pattern=r"^\P{Cc}*$"
    ),
]
_Names = Annotated[tuple[Name, ...], Field(max_length=MAX_NAMES)]


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class TextItem(RequestBody):
    id: Annotated[str, Field(max_length=MAX_ID_CHARACTERS)] | int | None = None
    text: str


def _get_item_tag(item: Any) -> str:
    return "object" if isinstance(item, dict | TextItem) else "string"


class PredictOptions(RequestBody):
    """Everything in a request but its texts."""

    types: Annotated[_Names, Field(min_length=1)] | None = Field(
        default=None, description="Find exactly these types. Unknown ones are added by name."
    )
    threshold: float | None = Field(
        default=None, gt=0, lt=1, description="The minimum score of an entity."
    )
    mask: _Names = Field(default=(), description="Types to replace by markers, all or personal.")
    speakers: _Names = Field(default=(), description="Names that start the turns of a transcript.")
    explain: bool = Field(default=False, description="Add each entity's ranked prompts.")


class PredictRequest(PredictOptions):
    texts: list[
        Annotated[
            Annotated[str, Tag("string")] | Annotated[TextItem, Tag("object")],
            Discriminator(_get_item_tag),
        ]
    ] = Field(examples=[["复电手续如何申请?", {"id": "A1", "text": "查电费"}]])


class PredictedEntity(BaseModel):
    start: int = Field(description="In code points, from 0.")
    end: int = Field(description="Exclusive.")
    label: str
    text: str
    score: float
    value: str | None = Field(description="The canonical form. Null if it cannot be parsed.")
    speaker: str | None = Field(default=None, description="Present in a transcript's turn.")
    negated: bool
    explanation: Explanation | None = None


class Result(BaseModel):
    id: str | int | None = Field(default=None, description="Present if the request gave one.")
    text: str
    entities: list[PredictedEntity]


class PredictResponse(BaseModel):
    results: list[Result] = Field(description="One for each text, in order.")


class TypeDescription(BaseModel):
    label: str
    wording: str
    description: str
    topic_words: list[str]


class TypesResponse(BaseModel):
    method: str
    threshold: float
    explains: bool = Field(description="Whether requests may set `explain`.")
    max_texts: int = Field(description="In one request.")
    max_characters: int = Field(description="In all the texts of one request.")
    types: list[TypeDescription]


class ErrorResponse(BaseModel):
    detail: str

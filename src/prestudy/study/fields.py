"""The kinds of value in a study file. Arithmetic is resolved against the axes of one cell."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from prestudy.errors import InputError, Key, unknown_name
from prestudy.model.arithmetic import evaluate_number
from prestudy.model.distributions import (
    DRAWABLE,
    Distribution,
    is_distribution,
    parse_distribution,
)
from prestudy.model.formula import parse_formula
from prestudy.model.syntax import Call, parse

Axes = Mapping[str, float]
SectionType = TypeVar("SectionType", bound="Section")


class Section(BaseModel):
    """A mapping with fixed keys. A key that is left empty counts as absent."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    def __getstate__(self) -> dict[Any, Any]:
        """Pickled without its cached properties, which may hold compiled code."""
        stated = {name: getattr(self, name) for name in type(self).model_fields}
        return super().__getstate__() | {"__dict__": stated}

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key, value in given.items():
            if key not in fields:
                raise InputError(unknown_name("key", key, fields), (key,))
            choices = _choices(fields[key].annotation)
            if choices and value is not None and value not in choices:
                raise InputError(unknown_name(key, str(value), choices), (key,))
        return {key: value for key, value in given.items() if value is not None}


def _choices(annotation: Any) -> tuple[str, ...]:
    options = (annotation, *get_args(annotation))
    return next((get_args(option) for option in options if get_origin(option) is Literal), ())


_EXPECTED = {
    "missing": "is required",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "tuple_type": "must be a list, such as [a, b]",
    "string_type": "must be one piece of text",
}


def validate(section: type[SectionType], data: Any, axes: Axes) -> SectionType:
    try:
        return section.model_validate(data, context=axes)
    except ValidationError as errors:
        first = errors.errors()[0]
        key: Key = tuple(step for step in first["loc"] if step != "[key]")
        cause = first.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            raise InputError(cause.problem, (*key, *cause.key)) from None
        message = first["msg"].replace("Input should", "must").replace("Tuple should", "must")
        message = message.replace("Dictionary should", "must").replace(" after validation", "")
        raise InputError(_EXPECTED.get(first["type"], message), key) from None


def read_number(value: Any, axes: Axes | None) -> float:
    if isinstance(value, int | float):
        return float(value)
    if not isinstance(value, str):
        raise InputError("must be one number. For several values, make it an axis of the grid")
    if re.fullmatch(r"\s*-?\d+,\d+\s*", value):
        raise InputError(f"write {value} with a decimal point, and with no mark for thousands")
    tree = parse(value)
    if is_distribution(tree):
        raise InputError(f"must be a number; it cannot be drawn from {value}")
    # Adding 0 turns -0.0 into 0.0, so that equal studies are written alike.
    return evaluate_number(tree, {} if axes is None else axes) + 0.0


def _whole(value: Any, info: ValidationInfo) -> int:
    if isinstance(value, int) or (isinstance(value, str) and re.fullmatch(r"[0-9]{1,20}", value)):
        return int(value)
    number = read_number(value, info.context)
    if abs(number - round(number)) > 1e-9:
        shown = f"{number:g}" if value == f"{number:g}" else f"{value}, which is {number:g}"
        raise InputError(f"must be a whole number, not {shown}")
    return round(number)


def _distribution(value: Any, info: ValidationInfo) -> Distribution:
    if isinstance(value, Distribution):
        return value
    if not isinstance(value, str):
        raise InputError("must be a distribution, such as normal(0, 1)")
    return parse_distribution(value, info.context)


def _drawable(value: Any, info: ValidationInfo) -> Distribution:
    distribution = _distribution(value, info)
    if distribution.name not in DRAWABLE:
        raise InputError(f"cannot draw from {distribution}. Choose from: {', '.join(DRAWABLE)}")
    return distribution


def _or_drawn(fixed: Callable[[Any, ValidationInfo], Any]) -> PlainValidator:
    def read(value: Any, info: ValidationInfo) -> Any:
        tree = parse(value) if isinstance(value, str) and "(" in value else None
        # No arithmetic function takes two arguments, so that is a distribution, perhaps misspelt.
        drawn = isinstance(tree, Call) and (is_distribution(tree) or len(tree.arguments) > 1)
        return (
            _drawable(value, info)
            if drawn or isinstance(value, Distribution)
            else fixed(value, info)
        )

    return PlainValidator(read)


def _number(value: Any, info: ValidationInfo) -> float:
    return read_number(value, info.context)


def _formula(text: str) -> str:
    parse_formula(text)
    return text.strip()


def _name(text: str) -> str:
    if not re.fullmatch(r"[^\s`:\x00-\x1f]([^`:\x00-\x1f]{0,78}[^\s`:\x00-\x1f])?", text):
        raise InputError("a name has 1 to 80 characters, with no ':' or '`' and no space at an end")
    return text


_AS_TEXT = PlainSerializer(lambda value: str(value) if isinstance(value, Distribution) else value)
_NUMBER_SCHEMA = WithJsonSchema({"type": ["number", "string"]})
_TEXT_SCHEMA = WithJsonSchema({"type": "string"})

Number = Annotated[float, BeforeValidator(_number), _NUMBER_SCHEMA]
Whole = Annotated[int, BeforeValidator(_whole), _NUMBER_SCHEMA]
Prior = Annotated[Distribution, PlainValidator(_distribution), _AS_TEXT, _TEXT_SCHEMA]
Drawn = Annotated[Distribution, PlainValidator(_drawable), _AS_TEXT, _TEXT_SCHEMA]
NumberOrDrawn = Annotated[float | Distribution, _or_drawn(_number), _AS_TEXT, _NUMBER_SCHEMA]
WholeOrDrawn = Annotated[int | Distribution, _or_drawn(_whole), _AS_TEXT, _NUMBER_SCHEMA]
FormulaText = Annotated[str, AfterValidator(_formula)]
Name = Annotated[str, AfterValidator(_name)]
Level = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]

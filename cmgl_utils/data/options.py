"""Options that are validated against their type annotations."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self, get_type_hints

from pydantic import TypeAdapter, ValidationError

from cmgl_utils.exceptions import ParameterError


def validate_value(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` coerced to `annotation`, or raise a `ParameterError` that cites `name`."""
    try:
        return _get_adapter(annotation).validate_python(value)
    except ValidationError as error:
        expected = ". Or: ".join(dict.fromkeys(detail["msg"] for detail in error.errors()))
        raise ParameterError(f"{name}={value!r} is not allowed. {expected}.") from None


class Options:
    """The base of a frozen dataclass whose fields are all checked by `validate_value`."""

    def __new__(cls, *_: Any, **values: Any) -> Self:
        if unknown := [name for name in values if name not in _get_annotations(cls)]:
            raise ParameterError(
                f"{unknown[0]}={values[unknown[0]]!r} is not allowed. It is not a setting of "
                f"{cls.__name__}, which has {', '.join(_get_annotations(cls))}."
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, annotation in _get_annotations(type(self)).items():
            object.__setattr__(self, name, validate_value(name, getattr(self, name), annotation))


_get_adapter = cache(TypeAdapter)
_get_annotations: Callable[[type], dict[str, Any]] = cache(
    partial(get_type_hints, include_extras=True)
)

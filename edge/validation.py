"""Turning pydantic's reports into one plain message."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from edge.errors import UserError

Model = TypeVar("Model", bound=BaseModel)


def from_options(model: type[Model], **options: Any) -> Model:
    """Build `model` from the command-line options that were given."""
    try:
        return model(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        flag = str(first["loc"][0]).replace("_", "-")
        raise UserError(f"--{flag} {first['input']}: {first['msg']}.") from None

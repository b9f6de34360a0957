"""Typed values from the user, where a misspelt key is an error and never a default."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from raytst.errors import UserError, unknown


class Checked(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
    )

    @classmethod
    def offered(cls) -> list[str]:
        """The keys to tell users of: those with a description, if any has one."""
        return [k for k, field in cls.model_fields.items() if field.description] or [
            *cls.model_fields
        ]

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        for key in values:
            if key not in cls.model_fields:
                raise unknown("setting", str(key), cls.offered())
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            where = "settings"
            if first["loc"]:
                where = f"setting {first['loc'][0]}={values.get(str(first['loc'][0]))!r}"
            raise UserError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from None

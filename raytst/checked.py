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
    def checked(cls, values: Mapping[str, Any]) -> Self:
        for key in values:
            if key not in cls.model_fields:
                raise unknown("setting", str(key), cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            where = "settings"
            if first["loc"]:
                where = f"setting {first['loc'][0]}={values.get(str(first['loc'][0]))!r}"
            raise UserError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from None

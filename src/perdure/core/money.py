"""An amount of dollars, in a setting or in a request."""

from typing import Annotated

from pydantic import Field

Dollars = Annotated[float, Field(gt=0, le=1_000_000_000, allow_inf_nan=False, strict=True)]

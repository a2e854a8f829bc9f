"""The base of everything that a config file builds."""

from typing import Any, ClassVar


class Settings:
    """Subclass this as a frozen dataclass: its fields are the schema of its YAML file.

    Values are checked against the annotations (`PositiveInt`, `Literal[...]`) when the config is
    read. Defaults live in the YAML file alone. Checks across fields go in `__post_init__`.
    """

    __pydantic_config__: ClassVar[dict[str, Any]] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "arbitrary_types_allowed": True,
        "coerce_numbers_to_str": True,
    }

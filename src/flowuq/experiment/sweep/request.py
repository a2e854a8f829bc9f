"""A sweep's command line, taken apart: how to launch, what is fixed and what varies."""

import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig
from pydantic import Field, PositiveInt

from flowuq.errors import FlowUQError
from flowuq.experiment import config
from flowuq.experiment.overrides import (
    PATH_KEY,
    key_of,
    literal_paths,
    matching,
    quoted,
    refuse,
    value_of,
)
from flowuq.files.inputs import existing
from flowuq.schema.settings import Settings

MOST_JOBS = 10_000
SWEEP_FUNCTION = re.compile(r"(choice|range|interval|glob|tag|sort|shuffle|int|float)\(")
SWEEP_KEY = r"sweep[=.]"
LAUNCH_KEY = rf"{SWEEP_KEY}|hydra[./]launcher"
FOLDER_KEYS = ("out", "hydra.sweep.dir")


@dataclass(frozen=True)
class Options(Settings):
    overrides: tuple[str, ...]
    jobs_per_gpu: PositiveInt
    trials: Annotated[int, Field(ge=1, le=MOST_JOBS)] | None
    objective: Literal["val_crps", "val_rmse", "val_rel_l2_fluct", "val_nll"]
    prune: bool


@dataclass(frozen=True)
class Request:
    options: Options
    fixed: tuple[str, ...]
    axes: dict[str, Override]
    """The swept settings, by key."""
    out: Path
    config_dir: Path | None
    launch: DictConfig
    loader: ConfigLoader


def read_request(arguments: Sequence[str], config_dir: Path | None) -> Request:
    with config.composed(matching(SWEEP_KEY, arguments), config_dir, "launch") as named:
        arguments = [*named.sweep.overrides, *arguments]
    own = matching(rf"{LAUNCH_KEY}|hydra\.job\.name", arguments)
    with config.composed(own, config_dir, "launch") as launch:
        loader = GlobalHydra.instance().config_loader()
        options = config.build(config.resolved(launch)["sweep"], "sweep", Options)
    refuse(arguments, r"hydra\.run\.", "A sweep's folder is hydra.sweep.dir, or out.")
    if not options.trials:
        refuse(arguments, r"sweep\.(objective|prune)", "It is for a search: add sweep.trials=30.")

    parsed = [_parsed(each, loader) for each in matching(rf"(?!{LAUNCH_KEY})", arguments)]
    by_key = {override.get_key_element().lstrip("+"): override for override in parsed}
    axes = {key: override for key, override in by_key.items() if override.is_sweep_override()}
    fixed = {key: str(override.input_line) for key, override in by_key.items() if key not in axes}
    first = [
        f"{a.get_key_element()}={choices(a)[0]}" for a in axes.values() if a.is_discrete_sweep()
    ]
    with config.composed([*fixed.values(), *first], config_dir) as job:
        out = str(job.out or job.hydra.sweep.dir)
    if not out:
        # The same command finds the same folder, and so resumes.
        name = launch.hydra.runtime.choices.get("sweep") or "-".join(list(axes)[:3]) or "sweep"
        own = [key for key in by_key if key not in (*FOLDER_KEYS, "overwrite")]
        lines = sorted(str(by_key[key].input_line) for key in own)
        out = f"sweeps/{slug(name)}-{digest(*lines, bool(options.trials))}"
    shared = tuple(line for key, line in fixed.items() if key not in FOLDER_KEYS)
    return Request(options, shared, axes, Path(out).expanduser(), config_dir, launch, loader)


def choices(axis: Override) -> list[str]:
    """Each value in Hydra's grammar, but no more than it takes to pass the limit."""
    texts = itertools.islice(axis.sweep_string_iterator(), MOST_JOBS + 1)
    if axis.is_range_sweep():
        return [text if text.lstrip("-").isdigit() else number(float(text)) for text in texts]
    return list(dict.fromkeys(texts))


def number(value: float) -> str:
    """Without the round-off that steps of 0.1 gather."""
    return str(float(f"{value:.12g}"))


def values_of(texts: Mapping[str, str]) -> dict[str, Any]:
    """What values in Hydra's grammar stand for. Lists and dictionaries stay text."""
    values = {key: value_of(text) for key, text in texts.items()}
    return {k: texts[k] if isinstance(v, list | dict) else v for k, v in values.items()}


def slug(text: object) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]+", "-", str(text)).strip("-.")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]


def _parsed(argument: str, loader: ConfigLoader) -> Override:
    key, _, value = argument.partition("=")
    is_call = SWEEP_FUNCTION.match(value) and value.endswith(")")
    literal = argument if is_call and key not in FOLDER_KEYS else literal_paths(argument)
    if literal != argument and _is_several(key, value):
        parts = [part if part == "null" else quoted(part) for part in value.split(",")]
        literal = f"{key}={','.join(parts)}"
    try:
        override = OverridesParser.create(loader).parse_overrides([literal])[0]
        is_empty = override.is_discrete_sweep() and not choices(override)
    except (HydraException, ValueError) as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
        raise FlowUQError(f"Cannot read {argument}: {reason}. Write key=a,b,c.") from None
    if is_empty:
        raise FlowUQError(f"{argument} has no values. Give at least one.")
    return override


def _is_several(key: str, value: str) -> bool:
    """Whether the commas in text that is not Hydra's grammar divide it into values."""
    if key_of(key) in FOLDER_KEYS or "," not in value:
        return False
    if not PATH_KEY.fullmatch(key):
        return not re.search(r"[\[({]", value)
    return not existing(value) and any(existing(part) for part in value.split(",") if part)

"""Saves trees of dataclasses as JSON and tensors. Loading runs nothing that a file names."""

import dataclasses
import json
import pkgutil
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xarray as xr
from safetensors import SafetensorError

from flowuq.errors import FlowUQError
from flowuq.files.atomic import replacing, restore
from flowuq.files.outputs import start
from flowuq.files.run_folder import check_not_stored
from flowuq.inference import format_1
from flowuq.inference.tags import TAGS
from flowuq.schema.stored import Stored, loaded_class

FORMAT = 2
DESCRIPTION, TENSORS = "model.json", "tensors.safetensors"
_TAG_OF_PATH = {path: tag for tag, path in TAGS.items()}


def save(folder: Path, value: Any) -> None:
    restore(folder := folder.expanduser())
    check_not_stored(folder)
    if folder.exists() and not _is_replaceable(folder):
        raise FlowUQError(f"{folder} exists and is not a saved model. Choose another path.")
    tensors: dict[str, torch.Tensor] = {}
    tree = _encode(value, tensors)
    with replacing(folder) as draft:
        draft.mkdir()
        try:
            safetensors.torch.save_file(tensors, draft / TENSORS)
        except SafetensorError as error:
            raise OSError(f"{folder} could not be written: {error}") from error
        description = {"format": FORMAT, "checksum": _checksum(tree, tensors), "model": tree}
        (draft / DESCRIPTION).write_text(json.dumps(description), encoding="utf-8")


def _is_replaceable(folder: Path) -> bool:
    """Whether a path is an empty folder, or holds a saved model and nothing else."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else None
    if names != {DESCRIPTION, TENSORS}:
        return names == set()
    return re.match(r'{"format": \d+, "checksum"', start(folder / DESCRIPTION)) is not None


def load(folder: Path) -> Any:
    """`folder` is a saved model, or a run folder that holds one."""
    folder = folder.expanduser()
    restore(folder.parent)
    restore(folder)
    if (folder / "model").is_dir():
        folder /= "model"
    if not (folder / DESCRIPTION).is_file():
        raise FlowUQError(f"{folder} holds no {DESCRIPTION}. Give a run folder or a saved model.")
    try:
        description = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8"))
        if description["format"] > FORMAT:
            raise FlowUQError(
                f"{folder} has model format {description['format']}, and this flowuq reads up to "
                f"{FORMAT}. Upgrade flowuq."
            )
        tensors = safetensors.torch.load_file(folder / TENSORS)
        if _checksum(description["model"], tensors) != description["checksum"]:
            raise ValueError("its checksum does not match")
        return _decode(description["model"], tensors, description["format"])
    except FlowUQError:
        raise
    except (ValueError, KeyError, TypeError, OSError, SafetensorError) as error:
        raise FlowUQError(f"{folder} is damaged ({error}). Restore it, or train again.") from None


def _checksum(tree: Any, tensors: dict[str, torch.Tensor]) -> int:
    total = zlib.crc32(json.dumps(tree, sort_keys=True).encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().data, total)
    return total


def _encode(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    def each(items: dict[Any, Any]) -> dict[str, Any]:
        return {str(name): _encode(item, tensors) for name, item in items.items()}

    match value:
        case np.generic():
            return _encode(value.item(), tensors)
        case None | bool() | int() | float() | str():
            return value
        case tuple() | list():
            return [_encode(item, tensors) for item in value]
        case dict():
            return {"dict": each(value)}
        case torch.Tensor():
            # safetensors refuses two names on one storage, so views and repeats are copied.
            storage = value.untyped_storage()
            shared = any(
                t.untyped_storage().data_ptr() == storage.data_ptr() for t in tensors.values()
            )
            plain = value.detach().cpu().contiguous()
            tensors[name := str(len(tensors))] = (
                plain.clone() if shared or storage.nbytes() != value.nbytes else plain
            )
            return {"tensor": name}
        case np.ndarray() if value.dtype.kind in "OUS":
            return {"text": value.astype(str).tolist()}
        case np.ndarray():
            native = value.astype(value.dtype.newbyteorder("="), order="C")
            numbers = native.view(np.int64) if native.dtype.kind in "Mm" else native
            return {
                "array": _encode(torch.from_numpy(numbers), tensors),
                "dtype": str(native.dtype),
            }
        case xr.DataArray():
            return {"data_array": _encode(value.to_dict(data="array"), tensors)}
    path = f"{type(value).__module__}:{type(value).__name__}"
    if path not in _TAG_OF_PATH and not isinstance(value, Stored):
        raise FlowUQError(
            f"{path} cannot be saved. Make it a dataclass and a subclass of "
            f"{Stored.__module__}.Stored, or give a network as model.net._target_."
        )
    if hasattr(value, "stored_fields"):
        fields = value.stored_fields()
    else:
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {"class": _TAG_OF_PATH.get(path, path), "fields": each(fields)}


def _decode(node: Any, tensors: dict[str, torch.Tensor], version: int) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, tensors, version) for name, item in items.items()}

    match node:
        case list():
            return tuple(_decode(item, tensors, version) for item in node)
        case {"dict": items}:
            return each(items)
        case {"tensor": name}:
            return tensors[name]
        case {"text": text}:
            return np.array(text)
        case {"array": tensor, "dtype": dtype}:
            return _decode(tensor, tensors, version).numpy().view(dtype)
        case {"data_array": parts}:
            return xr.DataArray.from_dict(_decode(parts, tensors, version))
        case {"class": name, "fields": fields}:
            tag, own = name, each(fields)
            if version == 1:
                tag, own = format_1.migrated(name, own)
            return _stored_class(tag)(**own)
    return node


def _stored_class(name: str) -> Any:
    """The class of a tag, or a user's own at `module:Class` in a module that is imported."""
    return pkgutil.resolve_name(TAGS[name]) if name in TAGS else loaded_class(name, Stored)

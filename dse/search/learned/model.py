"""A trained model, and its folder."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import lightgbm
import msgspec
import numpy as np

from dse.search.learned.features import Array
from dse.search.learned.records import FAILURE, UNITS, FeatureSpec, Manifest
from dse.space.errors import InputError, MachineError
from dse.space.limits import read_limited

SPEC_FILE = "feature_spec.json"
MANIFEST_FILE = "train_manifest.json"
FILE_BYTES = 256 * 2**20

Record = TypeVar("Record", FeatureSpec, Manifest)


@dataclass(frozen=True)
class Model:
    spec: FeatureSpec
    manifest: Manifest
    boosters: Mapping[str, lightgbm.Booster]  # by target, and FAILURE where training saw some


def model_file(target: str) -> str:
    return f"model_{target}.lgbm"


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def thread_count(threads: int | None = None) -> int:
    """LightGBM's own default is every core of the host, on which it crawls if a container allows fewer."""
    if threads is not None and threads < 1:
        raise InputError(f"--threads must be at least 1, not {threads}")
    return threads or min(4, len(os.sched_getaffinity(0)))


def predict(boosters: Mapping[str, lightgbm.Booster], features: Array, threads: int) -> dict[str, Array]:
    """Each target in its unit, and the chance of a failure."""
    raw = {
        name: np.asarray(booster.predict(features, num_threads=threads)) for name, booster in boosters.items()
    }
    return {name: values if name == FAILURE else np.expm1(values) for name, values in raw.items()}


def require_free(folder: Path, space: str) -> None:
    """Training replaces an earlier model of the same space, and nothing else."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; give another --out")
    if (folder / SPEC_FILE).exists():
        try:
            owner = _read_record(folder / SPEC_FILE, FeatureSpec).space
        except InputError:
            owner = None
        if owner != space:
            raise InputError(
                f'{folder} holds a model that is not of "{space}"; remove it or give another --out'
            )


def write_model(model: Model, folder: Path) -> None:
    files = {model_file(name): booster.model_to_string().encode() for name, booster in model.boosters.items()}
    for name, record in (SPEC_FILE, model.spec), (MANIFEST_FILE, model.manifest):
        files[name] = msgspec.json.format(msgspec.json.encode(record), indent=2) + b"\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            draft = folder / f".{name}.{os.getpid()}"
            draft.write_bytes(content)
            draft.replace(folder / name)
        for name in {model_file(target) for target in (*UNITS, FAILURE)} - files.keys():
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise MachineError(f"cannot write the model to {folder}: {error.strerror}") from None


def read_model(folder: Path) -> Model:
    if not (folder / SPEC_FILE).is_file():
        inner = sorted(str(path.parent) for path in folder.glob(f"*/{SPEC_FILE}"))
        way_out = f"give one of {', '.join(inner)}" if inner else "make one with `dse model train`"
        raise InputError(f"{folder} is not a model folder: it has no {SPEC_FILE}; {way_out}")
    spec = _read_record(folder / SPEC_FILE, FeatureSpec)
    manifest = _read_record(folder / MANIFEST_FILE, Manifest)
    if spec.ranked_by not in spec.targets:
        raise InputError(f'{folder / SPEC_FILE}: ranked_by is "{spec.ranked_by}", which is not a target')
    names = [*spec.targets, *[FAILURE] * (model_file(FAILURE) in manifest.sha256)]
    return Model(
        spec, manifest, {name: _read_booster(folder / model_file(name), spec, manifest) for name in names}
    )


def _read_booster(path: Path, spec: FeatureSpec, manifest: Manifest) -> lightgbm.Booster:
    text = read_limited(path, FILE_BYTES, "model file").decode(errors="replace")
    # LightGBM ends the process on some damaged files, so it sees only those that training wrote.
    if checksum(text) != manifest.sha256.get(path.name):
        raise InputError(f"{path} is not the file that {MANIFEST_FILE} describes; train the model again")
    try:
        booster = lightgbm.Booster(model_str=text)
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise InputError(f"{path} is not a LightGBM model: {error}") from None
    if booster.num_feature() != len(spec.feature_names):
        raise InputError(f"{path} does not read the features that {SPEC_FILE} lists; train the model again")
    return booster


class _Stamp(msgspec.Struct):
    format: str = ""
    version: int = 0


def _read_record(path: Path, kind: type[Record]) -> Record:
    content = read_limited(path, FILE_BYTES, "model file")
    wanted = {field.name: field.default for field in msgspec.structs.fields(kind)}
    try:
        stamp = msgspec.json.decode(content, type=_Stamp)
        if stamp.format != wanted["format"]:
            raise InputError(
                f"{path} was not written by dse, so its features are unknown; use `dse model train`"
            )
        if stamp.version != wanted["version"]:
            raise InputError(
                f"{path} has version {stamp.version}, and this dse reads version {wanted['version']}; "
                "train the model again"
            )
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None

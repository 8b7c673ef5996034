"""The JSON file that lists a library's kernels, and the files that belong to it."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import msgspec

from dse.codegen.catalog import Catalog
from dse.codegen.draft import Draft
from dse.receipt.parts import Name
from dse.space import limits

FORMAT, VERSION = "dse-library", 1


class Registry(msgspec.Struct):
    """As much of one as is needed to write into its folder again."""

    format: str
    name: Name
    target: str
    files: list[str]


def print_registry(catalog: Catalog, target: str, draft: Draft, files: Iterable[str]) -> bytes:
    tuned: dict[str, list[object]] = {member.name: [] for member in catalog.members}
    for rules in catalog.devices:
        for key, member in rules.tuned.items():
            tuned[member.name].append(catalog.problem(key))
    registry = {
        "format": FORMAT,
        "version": VERSION,
        "name": catalog.name,
        "target": target,
        "fields": [asdict(field) for field in catalog.fields],
        "devices": [
            {"name": rules.device.name, "arch": rules.device.arch, "features": rules.device.features}
            for rules in catalog.devices
        ],
        "kernels": [
            {
                "name": member.name,
                "space": member.entry.space,
                "device": member.device,
                "arch": catalog.devices[member.device].device.arch,
                "traits": member.entry.traits,
                "config": member.entry.config,
                "when": list(map(str, member.when)),
                "alignment_bytes": member.entry.alignment_bytes,
                **draft.details.get(member.name, {}),
                "tuned": tuned[member.name],
            }
            for member in catalog.members
        ],
        "files": sorted(files),
    }
    return (json.dumps(registry, indent=2) + "\n").encode()


def read_registries(folder: Path) -> dict[str, Registry]:
    """Those of the libraries that are in a folder, by name."""
    found = {}
    for path in sorted(folder.glob("*.json")):
        try:
            if not path.is_file() or path.stat().st_size > limits.RECEIPT_BYTES:
                continue
            registry = msgspec.json.decode(path.read_bytes(), type=Registry)
        except (OSError, msgspec.DecodeError, RecursionError):
            continue  # a file of the user's
        if registry.format == FORMAT and registry.name == path.stem:
            found[registry.name] = registry
    return found

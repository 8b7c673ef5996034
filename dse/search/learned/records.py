"""What a model folder's JSON files hold. The first fields of each are those of Composable Kernel's layout."""

from typing import Literal, TypeAlias

from msgspec import Struct

from dse.space.records import Value

Target: TypeAlias = Literal["tflops", "latency", "bandwidth"]

FAILURE = "failure"  # beside the targets: the model of whether a config fails
UNITS: dict[Target, str] = {"tflops": "TFLOPS", "latency": "us", "bandwidth": "GB/s"}


class FeatureSpec(Struct, frozen=True, kw_only=True):
    """A feature is a column of the trials, unless `expressions` derives it."""

    op_type: str
    dtype: str
    arch: str
    feature_names: list[str]
    categorical_features: list[str]
    targets: list[Target]
    log_targets: list[str]
    params: dict[str, Value]  # LightGBM's
    format: str = "dse-feature-spec"
    version: int = 1
    units: dict[str, str]
    ranked_by: str
    space: str
    space_params: list[str]
    device: str
    facts: dict[str, Value]
    expressions: dict[str, str]
    categories: dict[str, list[Value]]  # a categorical feature is its value's place in the list
    flops: str | None
    bytes: str | None


class Score(Struct, frozen=True):
    """How one target's model does on some shapes.

    `error` is the median relative error. `efficiency` is the geometric mean over shapes of the best time over
    that of the config ranked first, and `worst` is its minimum. `top_5` takes the best of the first five.
    """

    target: str
    shapes: int
    rows: int
    error: float
    efficiency: float
    worst: float
    top_5: float


class Manifest(Struct, frozen=True, kw_only=True):
    data_rows: int
    valid_rows: int
    unique_shapes: int
    total_n_estimators: int
    timestamp: str
    format: str = "dse-train-manifest"
    version: int = 1
    folds: int
    validation: list[Score]  # empty where there is one shape only
    sha256: dict[str, str]  # of each model file
    problems: list[dict[str, Value]]

"""Says when a study with no budget has little left to gain."""

import numpy as np

from dse.search.history import History

SMALL_GAIN = 0.01
SMALL_PROMISE = 0.002
FEWEST_CONFIGS = 30
CONFIGS_PER_PARAMETER = 12


def reason_to_stop(history: History, promise: float) -> str | None:
    """`promise` is the gain that the model expects from the best config it could try next."""
    tried = len(history.rows)
    parameters = len(set(history.encoder.places.tolist()))
    if tried < max(FEWEST_CONFIGS, CONFIGS_PER_PARAMETER * parameters) or not history.speeds.any():
        return None
    # Noisy times keep the model's hopes up for ever, so a longer stall ends the search whatever it expects.
    recent = tried // 2 if promise < SMALL_PROMISE else tried * 2 // 3
    earlier = np.arange(len(history)) < np.argmax(history.configs >= tried - recent)
    speeds = np.where(np.isfinite(history.best_ms), 0.0, 1.0)
    np.maximum.at(speeds, history.problems[earlier], history.speeds[earlier])
    gain = float(history.shares() @ (1 - speeds))
    if gain >= SMALL_GAIN * max(1, tried / 500):
        return None
    return (
        f"the last {recent} of {tried} configs gained {gain:.1%}, "
        f"and the model expects {promise:.1%} from the most promising one left"
    )

import numpy as np

from dse.search.gaussian import Evidence, Metric, Posterior


def test_a_slow_outlier_moves_the_forecast_less_than_a_fast_one():
    points, metric = np.linspace(0, 1, 30, dtype=np.float32)[:, None], Metric(np.array([0]), np.array([1.0]))

    def shift(outlier):
        values = np.sin(points[:, 0]) + outlier * (np.arange(30) == 15)
        posterior = Posterior(metric, Evidence(points, values))
        return abs(posterior.mean(metric.scale(points))[15] - np.sin(points[15, 0]))

    assert shift(-0.5) < shift(0.5) / 2

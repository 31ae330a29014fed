"""Prints `gates/src/statistics/sequential.txt`: bounds on a rate, from the mixture in `confseq`,
which is the library of the method's authors. It needs Boost's headers, and
`pip install confseq scipy`.
"""

import math

from confseq.boundaries import beta_binomial_log_mixture
from scipy.optimize import brentq

PRIOR_FAILURES = 5
# The library finds its prior from a sample size at which it should be tightest, given an alpha.
TUNING_ALPHA = 0.05
TUNING = 2 * math.log(1 / (2 * TUNING_ALPHA)) + math.log(1 + 2 * math.log(1 / (2 * TUNING_ALPHA)))
EDGE = 1e-9


def upper(failures: float, trials: float, alpha: float) -> float:
    def excess(limit: float) -> float:
        variance = limit * (1 - limit)
        evidence = beta_binomial_log_mixture(
            s=trials * limit - failures,
            v=trials * variance,
            v_opt=(PRIOR_FAILURES + variance) * TUNING,
            g=1 - limit,
            h=limit,
            alpha_opt=TUNING_ALPHA,
            is_one_sided=True,
        )
        return float(evidence) + math.log(alpha)

    if failures == trials:
        return 1.0
    return float(brentq(excess, max(failures / trials, EDGE), 1 - EDGE, xtol=1e-12))


for failures, trials in [
    (0, 500),
    (12, 40),
    (20, 400),
    (32.8, 3280.5),
    (600, 1200),
    (2000, 200000),
]:
    for alpha in 0.05, 0.025:
        lower = 1 - upper(trials - failures, trials, alpha)
        print(failures, trials, alpha, f"{lower:.9f}", f"{upper(failures, trials, alpha):.9f}")

"""Every number that the judge does not measure. The scorecard answers for each."""

MARGIN = 8  # So many budgets make a result wrong.
COARSE_MARGIN = 2  # Where rounding alone costs more than `COARSE`, there is less room above it.
COARSE = 1e-4
# Times the best rounding's error. Stochastic rounding costs 1.4, and truncation 2.
QUANTISED_MARGIN = 1.6
CLEARLY = 4  # Rounding in another order moves an error by less than this factor.
LOOSE = 0.25  # A budget this large would pass nearly anything.
GROSS = 0.5  # An error that leaves nothing of the answer.
# With no better release beside it, a smaller error is not worth a user's time.
NOTABLE, NOTABLE_IN_HALF = 1e-3, 2e-2
# Results below this part of the output's ordinary size are differences of larger terms.
CANCELLED, CANCELLED_IF_COARSE = 0.01, 0.1

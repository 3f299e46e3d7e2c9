"""When real columns of length 1 count as dependent: by the size of the smallest change that makes them so."""

TOLERANCE = 1e-12
# Between these two, rounding could have put a set on either side.
DEPENDENT, INDEPENDENT = 1e-13, 1e-11

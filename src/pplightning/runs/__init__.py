"""One run from start to end, and sweeps of them."""

"""Run trials side by side without letting them distort one another."""

DEFAULT_JOBS = 96
MOST_JOBS = 128

"""Run trials side by side without letting them distort one another."""

DEFAULT_JOBS = 56  # larger batches are a little faster, and take the whole report past 3 GB
MOST_JOBS = 128

"""The vocabulary. It does no input or output."""

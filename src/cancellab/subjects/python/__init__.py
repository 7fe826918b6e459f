"""The inside of a Python subject. It imports only the standard library, its driver and the recipes."""

"""One file a subject. Each defines `Adapter`."""

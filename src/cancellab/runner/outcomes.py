"""Ways in which a trial ends without a verdict of its experiment's."""


class Unsupported(Exception):
    """The subject cannot do what the cell asks."""


class Invalid(Exception):
    """The trial could not be set up as stated."""


class NotMeasured(Exception):
    """This server or account does not allow the trial."""

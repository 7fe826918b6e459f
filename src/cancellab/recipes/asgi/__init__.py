"""Stop a request's work when its HTTP client disconnects."""

from cancellab.recipes.asgi.blocks import cancelling, interrupting
from cancellab.recipes.asgi.errors import ClientGone
from cancellab.recipes.asgi.middleware import SAFE_METHODS, CancelOnDisconnect

__all__ = ["SAFE_METHODS", "CancelOnDisconnect", "ClientGone", "cancelling", "interrupting"]

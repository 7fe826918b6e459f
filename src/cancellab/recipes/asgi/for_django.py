"""Make Django take ClientGone for a disconnect, not for an error.

Django turns an exception into a 500 before any ASGI middleware sees it, so its handler is wrapped, once. ClientGone
then passes up through Django's middleware, as the cancellation of its own disconnects does, and the request finishes
in the usual way, which returns its connections. The wrappers change nothing outside a watched request.
"""

import sys
from functools import cache
from typing import Any

from cancellab.recipes.asgi.errors import CLIENT_CLOSED_REQUEST
from cancellab.recipes.asgi.visit import current, is_only_leaving


def adapt_if_used() -> None:
    if handler := getattr(sys.modules.get("django.core.handlers.asgi"), "ASGIHandler", None):
        _adapt(handler)


@cache
def _adapt(handler: Any) -> None:
    from django.core.handlers import exception
    from django.http import HttpResponse

    respond_to, ask_middleware = exception.response_for_exception, handler.process_exception_by_middleware
    get_response, send_response = handler.get_response_async, handler.send_response

    def response_for_exception(request: Any, error: Exception) -> Any:
        if is_only_leaving(error):
            raise error
        return respond_to(request, error)

    def process_exception_by_middleware(self: Any, error: Exception, request: Any) -> Any:
        return None if is_only_leaving(error) else ask_middleware(self, error, request)

    async def get_response_async(self: Any, request: Any) -> Any:
        if (visit := current.get()) is None:
            return await get_response(self, request)
        visit.framework_cancels = True
        try:
            return await get_response(self, request)
        except Exception as error:
            if not is_only_leaving(error):
                raise
        visit.over = True  # this response is not the app's answer, so blocks that are being stopped still are
        request.close()
        return HttpResponse(status=CLIENT_CLOSED_REQUEST)

    async def send_response_until_gone(self: Any, response: Any, send: Any) -> None:
        try:
            await send_response(self, response, send)
        except Exception as error:
            if not is_only_leaving(error):
                raise

    exception.response_for_exception = response_for_exception
    handler.process_exception_by_middleware = process_exception_by_middleware
    handler.get_response_async = get_response_async
    handler.send_response = send_response_until_gone

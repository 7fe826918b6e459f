"""A job's outcome as bytes, and back. A job's own classes take part in both, so any step may fail."""

import copyreg
import dataclasses
import io
import pickle
import traceback
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from cancellab.workers.errors import describe
from cancellab.workers.stop import Outcome

_OS_FIELDS = ("args", "errno", "strerror", "filename", "filename2")  # OSError's __init__ sets these, outside vars()


def pack(outcome: Outcome) -> bytes:
    returned, value = outcome
    failure: Exception
    try:
        return pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL) if returned else _pack_error(value)
    except BaseException as error:
        if returned:
            failure = pickle.PicklingError(f"the job's result cannot be sent back: {describe(error)}")
        else:
            failure = RuntimeError(f"the job raised what cannot be sent back: {describe(value)}")
    return pickle.dumps((False, failure))


def unpack(body: bytes) -> Outcome:
    try:
        outcome: Outcome = pickle.loads(body)
    except Exception as error:
        return False, error
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # raised as it is, SystemExit would end the caller's program
        return False, pickle.UnpicklingError(f"the job's answer cannot be read: {describe(error)}")
    return outcome


def _pack_error(error: BaseException) -> bytes:
    with suppress(Exception):  # a traceback does not survive pickling, and add_note fails on a frozen class
        note = "In the worker:\n" + "".join(traceback.format_tb(error.__traceback__))
        vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), note]
    packed = io.BytesIO()
    _ErrorPickler(packed, pickle.HIGHEST_PROTOCOL).dump((False, error))
    # Many exception classes can be pickled but not rebuilt.
    if not isinstance(pickle.loads(packed.getvalue())[1], Exception):
        raise pickle.PicklingError("it is rebuilt as something else")
    return packed.getvalue()


class _ErrorPickler(pickle.Pickler):
    """Pickle rebuilds an exception by `cls(*args)` and `setattr`: that fails on a dataclass, and forgets slots."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if not isinstance(value, Exception) or _pickles_its_own_way(kind):
            return NotImplemented
        slots = _slots(kind)
        if not (slots or dataclasses.is_dataclass(kind) or _overrides(kind, "__setattr__")):
            return NotImplemented
        attributes = vars(value) | {name: getattr(value, name) for name in slots if hasattr(value, name)}
        if isinstance(value, OSError):
            attributes |= {name: field for name in _OS_FIELDS if (field := getattr(value, name)) is not None}
        return _blank, (kind, value.args), attributes, None, None, _fill


def _pickles_its_own_way(kind: type[Exception]) -> bool:
    usual = OSError if issubclass(kind, OSError) and dataclasses.is_dataclass(kind) else Exception
    return (
        kind.__reduce__ is not usual.__reduce__ or _overrides(kind, "__reduce_ex__") or kind in copyreg.dispatch_table
    )


def _overrides(kind: type[Exception], method: str) -> bool:
    return getattr(kind, method) is not getattr(Exception, method)


def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def _blank(kind: type[Exception], arguments: tuple[Any, ...]) -> Exception:
    return kind.__new__(kind, *arguments)


def _fill(error: Exception, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        object.__setattr__(error, name, value)

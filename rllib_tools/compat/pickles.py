"""Loads a pickle that another version of Python may have written. It loads no Ray.

cloudpickle stores a lambda, or a class of a script, as bytecode. Python runs the bytecode of
another version without a check, and then crashes. So each such function is replaced by one that
raises. What never calls it still works.
"""

import io
import opcode
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

_RESUME_UP_TO_3_12, _RESUME_OF_3_13 = 151, 149
_NUM_ARGUMENTS_UP_TO_3_10 = 16


class OtherPythonError(ValueError):
    """A function was called that another version of Python pickled."""


class _StoredCode(NamedTuple):
    """What we need of the arguments from which a pickle builds a code object."""

    bytecode: bytes
    name: str
    free_variables: tuple[str, ...]
    has_caches: bool

    @classmethod
    def of(cls, arguments: tuple[Any, ...]) -> "_StoredCode":
        has_caches = len(arguments) > _NUM_ARGUMENTS_UP_TO_3_10
        return cls(arguments[6], arguments[11], arguments[-2], has_caches)


def loads(data: bytes) -> Any:
    """As `pickle.loads`, and it runs code from the data as that does."""
    return _Unpickler(io.BytesIO(data)).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Ray has its own copy of cloudpickle, under another module path.
        if name == "_builtin_type" and "cloudpickle" in module:
            return _builtin_type
        return super().find_class(module, name)


def _builtin_type(name: str) -> Callable[..., object]:
    found: Callable[..., object] = _build_code if name == "CodeType" else getattr(types, name)
    return found


def _build_code(*arguments: Any) -> types.CodeType:
    stored = _StoredCode.of(arguments)
    if _can_run(stored):
        return types.CodeType(*arguments)
    this = "{}.{}".format(*sys.version_info)
    return _raising_code(
        stored.free_variables,
        f"Python {_version_of(stored)} pickled the function {stored.name}, which Python {this} "
        "cannot run. Use the version of Python that the run had.",
    )


def _can_run(stored: _StoredCode) -> bool:
    """Whether each instruction is one of this Python's, with as many cache slots as it has here."""
    if stored.has_caches != (sys.version_info >= (3, 11)):
        return False
    if not stored.has_caches:
        return True
    operations = stored.bytecode[::2]
    if opcode.opmap["RESUME"] not in operations:
        return False
    expected = bytearray()
    for operation in filter(None, operations):  # a cache slot is 0
        if opcode.opname[operation].startswith("<"):
            return False
        expected += bytes([operation]) + bytes(_num_cache_slots(operation))
    return expected == operations


def _num_cache_slots(operation: int) -> int:
    """Python has no public table of these. It is a list up to 3.12, and by name from 3.13 on."""
    table = opcode._inline_cache_entries  # type: ignore[attr-defined]
    if isinstance(table, dict):
        return int(table.get(opcode.opname[operation], 0))
    return int(table[operation])


def _version_of(stored: _StoredCode) -> str:
    """The version that wrote code which this one cannot run. No pickle states it."""
    operations = stored.bytecode[::2]
    if not stored.has_caches:
        return "3.10 or older"
    if _RESUME_UP_TO_3_12 in operations:
        return {(3, 11): "3.12", (3, 12): "3.11"}.get(sys.version_info[:2], "3.11 or 3.12")
    return "3.13" if _RESUME_OF_3_13 in operations else "3.14 or newer"


def _raising_code(free_variables: tuple[str, ...], message: str) -> types.CodeType:
    """The code of a function that raises. It has to fit the closure that the pickle gives it."""
    names = ", ".join(f"free_{number}" for number in range(len(free_variables)))
    source = (
        f"def outer({names}):\n"
        "    def of_other_python(*args, **kwargs):\n"
        f"        from {__name__} import OtherPythonError\n"
        f"        closure = [{names}]\n"
        f"        raise OtherPythonError({message!r})\n"
        "    return of_other_python\n"
    )
    scope: dict[str, Any] = {}
    exec(source, scope)
    code: types.CodeType = scope["outer"](*free_variables).__code__
    return code

"""Where the tensors of a `.pt` file are. Its pickle is read as data: no name in it is imported or called."""

import functools
import pickletools
from typing import Any, NamedTuple

from scenebench_assets.core.errors import InputError

_STORAGES = {
    "torch BFloat16Storage": "bfloat16",
    "torch HalfStorage": "float16",
    "torch FloatStorage": "float32",
    "torch DoubleStorage": "float64",
    "torch BoolStorage": "bool",
    "torch ByteStorage": "uint8",
    "torch CharStorage": "int8",
    "torch ShortStorage": "int16",
    "torch IntStorage": "int32",
    "torch LongStorage": "int64",
}
_TENSOR, _PARAMETER = "torch._utils _rebuild_tensor_v2", "torch._utils _rebuild_parameter"
_ORDERED = "collections OrderedDict"
_LITERALS = ("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE", "NONE")
_MADE: dict[str, Any] = {
    "NEWTRUE": lambda: True,
    "NEWFALSE": bool,
    "EMPTY_DICT": dict,
    "EMPTY_LIST": list,
    "EMPTY_TUPLE": tuple,
}
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "SETITEM": 2, "APPEND": 1, "REDUCE": 2, "STACK_GLOBAL": 2, "BUILD": 1}
_MOST_TENSORS = 1000


class Placement(NamedTuple):
    """Offset and strides count values, not bytes."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    offset: int = 0
    key: str = ""


def counts(given: Any) -> tuple[int, ...]:
    """A shape or strides, checked."""
    if len(given) > 16 or not all(type(count) is int and 0 <= count < 1 << 40 for count in given):
        raise InputError("a tensor has an impossible shape")
    return tuple(given)


@functools.lru_cache(256)
def placements(pickled: bytes) -> dict[str, Placement]:
    """The tensors that are the saved object, or lie directly in it. A damaged pickle raises a built-in error."""
    saved = _evaluate(pickled)
    if isinstance(saved, Placement):
        return {"": saved}
    items = saved.items() if isinstance(saved, dict) else enumerate(saved if isinstance(saved, list | tuple) else ())
    found = {str(name): item for name, item in items if isinstance(item, Placement)}
    if len(found) > _MOST_TENSORS:
        raise InputError(f"a .pt file is limited to {_MOST_TENSORS:,} tensors")
    return found


def _evaluate(pickled: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(pickled):
        name, taken = opcode.name, []
        if name in _TAKES or name in ("TUPLE", "SETITEMS", "APPENDS"):
            first = len(stack) - _TAKES[name] if name in _TAKES else marks.pop()
            taken = stack[first:]
            del stack[first:]
        if name in _LITERALS:
            stack.append(argument)
        elif name in _MADE:
            stack.append(_MADE[name]())
        elif name == "MARK":
            marks.append(len(stack))
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name.startswith("TUPLE"):
            stack.append(tuple(taken))
        elif name.startswith("APPEND"):
            stack[-1].extend(taken)
        elif name.startswith("SETITEM"):
            # Hashing a deeply nested key would overflow the C stack.
            pairs = zip(taken[::2], taken[1::2], strict=True)
            stack[-1].update((key, value) for key, value in pairs if isinstance(key, str | int))
        elif name.endswith("GLOBAL"):
            stack.append(_known(str(argument) if name == "GLOBAL" else " ".join(taken)))
        elif name == "REDUCE":
            stack.append(_reduced(*taken))
        elif name not in ("PROTO", "FRAME", "STOP", "BINPERSID", "BUILD"):
            raise InputError(f"this .pt file holds more than tensors and plain values ({name}), and was not loaded")
    return stack[-1]


def _known(name: str) -> str:
    if name not in (*_STORAGES, _TENSOR, _PARAMETER, _ORDERED):
        raise InputError(f"loading this .pt file would run `{name.replace(' ', '.')[:80]}`, so it was not loaded")
    return name


def _reduced(function: Any, arguments: tuple[Any, ...]) -> Any:
    if function == _ORDERED:
        return {}
    if function == _PARAMETER:
        return arguments[0]
    (_, storage, key, *_), offset, shape, strides, *_ = arguments
    if function != _TENSOR or not (isinstance(storage, str) and isinstance(key, str)):
        raise ValueError("a tensor is not described as torch describes them")
    return Placement(_STORAGES[storage], counts(shape), counts(strides), counts([offset])[0], key)

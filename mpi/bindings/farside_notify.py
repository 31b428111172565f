"""Notified access for mpi4py: the calls of <farside/notify.h>, with the window first.

A buffer is an object with the buffer protocol, or [object, datatype], or [object, count, datatype].
`target` is a displacement, or (displacement, count, datatype); by default it is laid out as the
local data is. Errors are raised as MPI.Exception.
"""

from __future__ import annotations

import ctypes
import math
from pathlib import Path
from typing import Any, Optional, Tuple, Union

from mpi4py import MPI

Buffer = Any
Target = Union[None, int, Tuple[int, int, MPI.Datatype]]

_library = ctypes.CDLL(str(Path(__file__).absolute().parents[2] / "libfarside-notify.so"))
_Words = ctypes.c_size_t * 14
_DATATYPES = {
    "b": MPI.SIGNED_CHAR, "h": MPI.SHORT, "i": MPI.INT, "l": MPI.LONG, "q": MPI.LONG_LONG,
    "B": MPI.UNSIGNED_CHAR, "H": MPI.UNSIGNED_SHORT, "I": MPI.UNSIGNED, "L": MPI.UNSIGNED_LONG,
    "Q": MPI.UNSIGNED_LONG_LONG, "f": MPI.FLOAT, "d": MPI.DOUBLE, "g": MPI.LONG_DOUBLE,
    "Zf": MPI.C_FLOAT_COMPLEX, "Zd": MPI.C_DOUBLE_COMPLEX, "?": MPI.C_BOOL, "c": MPI.CHAR,
}


class _Request(MPI.Request):
    """Keeps its operation's buffers alive."""

    buffers: tuple[Buffer, ...] = ()


def _invoke(name: str, *arguments: Any) -> None:
    words = _Words(*(each if isinstance(each, int) else MPI._handleof(each) for each in arguments))
    code = _library.farside_notify_invoke(name.encode(), words)
    if code != MPI.SUCCESS:
        raise MPI.Exception(code)


def _int(number: int) -> int:
    """ctypes would cut it short in silence."""
    if not -(2**31) <= number < 2**31:
        raise OverflowError(f"{number} does not fit a C int")
    return int(number)


def _local(buffer: Buffer, is_result: bool = False) -> tuple[int, int, MPI.Datatype]:
    data, *layout = buffer if isinstance(buffer, (list, tuple)) else [buffer]
    view = memoryview(data)
    if not view.contiguous:
        raise BufferError("the buffer is not contiguous; describe its layout with a datatype")
    if is_result and view.readonly:
        raise BufferError("the result's buffer is read-only")
    datatype = layout[-1] if layout else _DATATYPES.get(view.format.lstrip("@"))
    if datatype is None:
        raise TypeError(f"the format {view.format!r} has no datatype; give [buffer, datatype]")
    count = layout[0] if len(layout) == 2 else view.nbytes // max(datatype.extent, 1)
    if count > 0 and (count - 1) * datatype.extent + datatype.true_ub > view.nbytes:
        raise ValueError(f"{count} items do not fit the buffer's {view.nbytes} bytes")
    return MPI.Get_address(data), _int(count), datatype


def _operate(name: str, win: MPI.Win, origin: Buffer, result: Buffer, rank: int, index: int,
             target: Target, op: Optional[MPI.Op] = None) -> _Request:
    buffers = [] if origin is None else [_local(origin)]
    if result is not None:
        buffers.append(_local(result, is_result=True))
    displacement, count, datatype = target if isinstance(target, (list, tuple)) else (target or 0, *buffers[-1][1:])
    if origin is None and op is not None:
        buffers.insert(0, (0, 0, datatype))
    request = _Request()
    request.buffers = (origin, result)
    _invoke(f"MPIX_{name}_notify", *(word for buffer in buffers for word in buffer), _int(rank),
            int(displacement), _int(count), datatype, *([] if op is None else [op]), _int(index), win,
            *([MPI._addressof(request)] if name.startswith("R") else []))
    return request


def Put_notify(win: MPI.Win, origin: Buffer, target_rank: int, index: int, target: Target = None) -> None:
    _operate("Put", win, origin, None, target_rank, index, target)


def Get_notify(win: MPI.Win, origin: Buffer, target_rank: int, index: int, target: Target = None) -> None:
    _operate("Get", win, None, origin, target_rank, index, target)


def Accumulate_notify(win: MPI.Win, origin: Buffer, target_rank: int, index: int, target: Target = None,
                      op: MPI.Op = MPI.SUM) -> None:
    _operate("Accumulate", win, origin, None, target_rank, index, target, op)


def Get_accumulate_notify(win: MPI.Win, origin: Buffer, result: Buffer, target_rank: int, index: int,
                          target: Target = None, op: MPI.Op = MPI.SUM) -> None:
    _operate("Get_accumulate", win, origin, result, target_rank, index, target, op)


def Rput_notify(win: MPI.Win, origin: Buffer, target_rank: int, index: int, target: Target = None) -> MPI.Request:
    return _operate("Rput", win, origin, None, target_rank, index, target)


def Rget_notify(win: MPI.Win, origin: Buffer, target_rank: int, index: int, target: Target = None) -> MPI.Request:
    return _operate("Rget", win, None, origin, target_rank, index, target)


def Raccumulate_notify(win: MPI.Win, origin: Buffer, target_rank: int, index: int, target: Target = None,
                       op: MPI.Op = MPI.SUM) -> MPI.Request:
    return _operate("Raccumulate", win, origin, None, target_rank, index, target, op)


def Rget_accumulate_notify(win: MPI.Win, origin: Buffer, result: Buffer, target_rank: int, index: int,
                           target: Target = None, op: MPI.Op = MPI.SUM) -> MPI.Request:
    return _operate("Rget_accumulate", win, origin, result, target_rank, index, target, op)


def _ask(name: str, win: MPI.Win, kind: type[ctypes.c_int] | type[ctypes.c_int64], *arguments: int) -> int:
    answer = kind()
    _invoke(name, win, *arguments, ctypes.addressof(answer))
    return answer.value


def Set_num_notify(win: MPI.Win, count: int, info: MPI.Info = MPI.INFO_NULL) -> None:
    _invoke("MPIX_Win_set_num_notify", win, info, _int(count))


def Get_num_notify(win: MPI.Win, rank: int) -> int:
    return _ask("MPIX_Win_get_num_notify", win, ctypes.c_int, _int(rank))


def Get_notify_value(win: MPI.Win, index: int) -> int:
    return _ask("MPIX_Win_get_notify_value", win, ctypes.c_int64, _int(index))


def Reset_notify_value(win: MPI.Win, index: int) -> int:
    return _ask("MPIX_Win_reset_notify_value", win, ctypes.c_int64, _int(index))


def Wait_notify(win: MPI.Win, index: int, threshold: int, timeout: Optional[float] = None) -> bool:
    """Waits for at most `timeout` seconds, if given. Returns whether the counter got there."""
    if timeout is None or timeout == math.inf:
        _invoke("MPIX_Win_wait_notify", win, _int(index), int(threshold))
        return True
    return bool(_ask("MPIX_Win_timedwait_notify", win, ctypes.c_int, _int(index), int(threshold),
                     _int(math.ceil(timeout * 1000))))

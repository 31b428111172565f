"""Every call of the Python module, by each rank on the next."""

import time
from array import array

import farside_notify as notify
from mpi4py import MPI


def raises(kind, call, *arguments):
    try:
        call(*arguments)
    except kind as error:
        return error
    raise AssertionError(f"{call.__name__} raised no {kind.__name__}")


world = MPI.COMM_WORLD
peer = (world.rank + 1) % world.size
cells, seven, got = array("i", [0, 0, 10, 20]), array("i", [7]), array("i", [0] * 4)
slots = [memoryview(got)[index : index + 1] for index in range(4)]
win = MPI.Win.Create(cells, 4, comm=world)
notify.Set_num_notify(win, 2)
assert notify.Get_num_notify(win, peer) == 2

win.Lock_all()
notify.Put_notify(win, seven, peer, 0)
notify.Get_notify(win, slots[0], peer, 0, (2, 1, MPI.INT))
notify.Accumulate_notify(win, [seven, MPI.INT], peer, 0, 3)
notify.Get_accumulate_notify(win, [seven, 1, MPI.INT], slots[1], peer, 0, 3, MPI.PROD)
MPI.Request.Waitall([
    notify.Rput_notify(win, array("i", [7]), peer, 0, 1),
    notify.Rget_notify(win, slots[2], peer, 0, 2),
    notify.Raccumulate_notify(win, seven, peer, 0, 3),
    notify.Rget_accumulate_notify(win, None, slots[3], peer, 0, 3, MPI.NO_OP),
])
win.Flush_all()
assert notify.Wait_notify(win, 0, 8)
assert (list(got), list(cells)) == ([10, 27, 10, 196], [7, 7, 10, 196])

start = time.monotonic()
assert not notify.Wait_notify(win, 0, 9, timeout=0.05)
assert time.monotonic() - start >= 0.05
assert notify.Reset_notify_value(win, 0) == 8 and notify.Get_notify_value(win, 0) == 0

raises(BufferError, notify.Put_notify, win, memoryview(got)[::2], peer, 0)
raises(BufferError, notify.Get_notify, win, b"text", peer, 0)
raises(ValueError, notify.Put_notify, win, [seven, 2, MPI.INT], peer, 0)
raises(OverflowError, notify.Put_notify, win, seven, peer, 2**32)
if world.rank == 0:
    assert raises(MPI.Exception, notify.Put_notify, win, seven, peer, 2).Get_error_class() == MPI.ERR_ARG
    raises(MPI.Exception, win.Put, seven, peer, 4)
win.Unlock_all()
win.Free()

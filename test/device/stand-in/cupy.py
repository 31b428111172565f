"""As much of CuPy as examples/gpu_halo.py uses, on the stand-in driver, which runs no kernels."""

from array import array
from ctypes import CDLL, byref, c_size_t, c_void_p
from types import SimpleNamespace

driver = CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if error := getattr(driver, name)(*arguments):
        raise RuntimeError(f"{name} gave the error {error}")


class Device:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal

    def use(self) -> None:
        context = c_void_p()
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", byref(context), self.ordinal)
        call("cuCtxSetCurrent", context)


class Matrix:
    itemsize = 8

    def __init__(self, shape: tuple[int, int], value: float) -> None:
        self.shape = shape
        self.address = c_void_p()
        self.size = shape[0] * shape[1]
        call("cuMemAlloc_v2", byref(self.address), c_size_t(self.size * self.itemsize))
        self.__cuda_array_interface__ = {
            "shape": shape,
            "typestr": "<f8",
            "data": (self.address.value, False),
            "version": 3,
        }
        self.write(array("d", [value] * self.size))

    def write(self, values: array) -> None:
        """Like a kernel, it takes effect only once the stream has been waited for."""
        call("cuMemcpy", self.address, c_void_p(values.buffer_info()[0]), c_size_t(self.size * self.itemsize))

    def read(self) -> array:
        values = array("d", [0] * self.size)
        call("cuMemcpy", c_void_p(values.buffer_info()[0]), self.address, c_size_t(self.size * self.itemsize))
        return values

    def __imul__(self, factor: float) -> "Matrix":
        self.write(array("d", (value * factor for value in self.read())))
        return self

    def tolist(self) -> list[list[float]]:
        values, width = self.read(), self.shape[1]
        return [values[start : start + width].tolist() for start in range(0, self.size, width)]


def full(shape: tuple[int, int], value: float, dtype: str) -> Matrix:
    if dtype != "float64":
        raise TypeError(f"the stand-in has no {dtype}")
    return Matrix(shape, value)


cuda = SimpleNamespace(
    Device=Device,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1),
    get_current_stream=lambda: SimpleNamespace(synchronize=lambda: call("cuStreamSynchronize", None)),
)

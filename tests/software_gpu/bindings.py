"""Put the device behind CuPy's calls to CUDA's runtime and driver.

CuPy's compiled modules find those calls, as they are imported, in two tables of function pointers.
Each method below replaces the entry of its name, and is given as many arguments as it declares.
"""

import atexit
import ctypes
import inspect
import os
import re
import sys
import traceback
from functools import partial

from cupy_backends.cuda.api import driver, runtime

from tests.software_gpu import NAME

MEMORY = 16 * 2**30
CAPABILITY = {75: 8, 76: 0}  # by cudaDeviceAttr. 8.0 is the first on which CuPy allows TF32
COPIES = {1: "to_device", 2: "to_host"}  # by cudaMemcpyKind
C_TYPES = {
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "intptr_t": ctypes.c_ssize_t,
    "PyObject *": ctypes.py_object,
}
# Calls that have only one answer on a device with one stream, which finishes its work at once.
FIXED_ANSWERS = {
    runtime: {
        "getDeviceCount": 1,
        "getDevice": 0,
        "setDevice": None,
        "_ensure_context": None,
        "getDeviceProperties": {"name": NAME.encode(), "totalGlobalMem": MEMORY},
        "memGetInfo": (MEMORY, MEMORY),
        "driverGetVersion": 12090,
        "pointerGetMemoryType": 0,
        "streamCreateWithPriority": 3,
        "streamDestroy": None,
        "graphDestroy": None,
        "eventCreateWithFlags": 1,
        "eventRecord": None,
        "eventQuery": 0,
        "eventDestroy": None,
    },
    driver: {"ctxGetCurrent": 1, "funcGetAttribute": 1024, "moduleUnload": None},
}


class Runtime:
    def __init__(self, device):
        self.device, self.graphs = device, {}

    def deviceGetAttribute(self, attribute):
        return CAPABILITY.get(attribute, 1024)

    def malloc(self, size):
        return self.device.allocate(size)

    def free(self, address):
        self.device.free(address)

    def memcpy(self, target, source, size, kind):
        self.device.submit(partial(ctypes.memmove, target, source, size), COPIES.get(kind))

    def memset(self, target, byte, size):
        self.device.submit(partial(ctypes.memset, target, byte, size))

    def deviceSynchronize(self):
        self.device.submit(lambda: None, "waits")

    def streamBeginCapture(self):
        self.device.capture = []

    def streamIsCapturing(self, stream):
        return stream != 0 and self.device.capture is not None

    def streamEndCapture(self):
        graph, self.device.capture = self.device.capture, None
        self.graphs[id(graph)] = graph
        return id(graph)

    def graphInstantiate(self, graph):
        return graph

    def graphLaunch(self, graph):
        self.device.submit(lambda: [work() for work in self.graphs[graph]])
        self.device.count("replayed", len(self.graphs[graph]))

    def graphExecDestroy(self, graph):
        del self.graphs[graph]

    hostAlloc, freeHost, memcpyAsync, memsetAsync = malloc, free, memcpy, memset
    streamSynchronize = eventSynchronize = deviceSynchronize


class Driver:
    def __init__(self, device):
        self.device = device

    def moduleLoadData(self, image):
        return self.device.load_module(image.rstrip(b"\0").decode())

    def moduleGetFunction(self, module, name):
        return self.device.load_kernel(module, name)

    def launchKernel(self, kernel, x, y, z, block_x, block_y, block_z, shared, stream, arguments):
        self.device.launch(kernel, (x, y, z), (block_x, block_y, block_z), arguments)


def connect(device):
    for module, calls in (runtime, Runtime(device)), (driver, Driver(device)):
        for name, method in inspect.getmembers(calls, inspect.ismethod):
            if name != "__init__":
                _replace(module, name, method, device)
        for name, answer in FIXED_ANSWERS[module].items():
            _replace(module, name, _always(answer), device)
    atexit.register(_fail_after_a_fault, device)


def _always(answer):
    return lambda: answer


def _fail_after_a_fault(device):
    if device.faults:
        sys.stdout.flush()
        print(f"The software device had a fault: {device.faults[0]}", file=sys.stderr, flush=True)
        os._exit(1)


def _python_api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_keep_for_ever = _python_api("Py_IncRef", None, ctypes.py_object)
_capsule_name = _python_api("PyCapsule_GetName", ctypes.c_void_p, ctypes.py_object)
_new_capsule = _python_api("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)


def _replace(module, name, function, device):
    """An entry is a capsule, whose name is its function's signature in C."""
    old, count = module.__pyx_capi__[name], len(inspect.signature(function).parameters)
    signature = _capsule_name(old)
    result, parameters = re.fullmatch(
        r"(.*?) ?\((.*)\)", ctypes.string_at(signature).decode()
    ).groups()
    types = [C_TYPES[each] for each in (result, *parameters.split(", ")[:count])]

    def from_c(*arguments):
        try:
            return function(*arguments)
        except Exception as error:
            traceback.print_exc()
            device.faults.append(error)
            return 0

    pointer = ctypes.PYFUNCTYPE(*types)(from_c)
    _keep_for_ever((old, pointer))  # CuPy still frees memory while Python shuts down
    module.__pyx_capi__[name] = _new_capsule(ctypes.cast(pointer, ctypes.c_void_p), signature, None)
    setattr(module, name, lambda *arguments: function(*arguments[:count]))

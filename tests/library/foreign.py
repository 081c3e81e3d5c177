"""A producer of DLPack capsules."""

import ctypes


class Foreign:
    """A tensor of a framework that has only DLPack. The emulated GPU's memory is the host's."""

    def __init__(self, array, on_gpu=False, old=False):
        self.array, self.kind, self.old, self.streams = array, 2 if on_gpu else 1, old, []

    def __dlpack_device__(self):
        return self.kind, 0

    def __dlpack__(self, stream=None, **newer):
        if newer and self.old:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        return relabelled(self.array.__dlpack__(), self.kind)


def relabelled(capsule, kind):
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_int32.from_address(address + 8).value = kind  # DLTensor.device.device_type
    return capsule

"""Selection of the Cycles compute device."""

import bpy

from ....common.errors import SitesynthError

_GPU_BACKENDS = ("OPTIX", "CUDA", "HIP", "METAL", "ONEAPI")
"""In order of preference."""


def select_device(requested_device: str) -> str:
    """Enable the GPUs of the best available backend in Blender's preferences, and return its name or "CPU".

    Args:
        requested_device: "cpu", "gpu" or "auto".

    Raises:
        SitesynthError: If `requested_device` is "gpu" and no GPU is supported.
    """
    if requested_device == "cpu":
        return "CPU"
    preferences = bpy.context.preferences.addons["cycles"].preferences
    compiled_backends = {identifier for identifier, *_ in preferences.get_device_types(bpy.context)}
    for backend in _GPU_BACKENDS:
        devices = preferences.get_devices_for_type(backend) if backend in compiled_backends else []
        if any(device.type == backend for device in devices):
            preferences.compute_device_type = backend
            for device in devices:
                device.use = device.type == backend
            return backend
    if requested_device == "gpu":
        raise SitesynthError("--device gpu: Cycles found no supported GPU; use --device cpu")
    return "CPU"

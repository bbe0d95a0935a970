"""Software that imitates a graphics card may call itself a GPU.

It is far slower than a CPU's own driver, and little tested on computing: Mesa 22.3 on llvmpipe
takes `(n > 0) - (n < 0)` as positive for every long n. So it is used only when asked for by name.
"""

_NAMES = ("llvmpipe", "softpipe", "lavapipe", "swiftshader", "microsoft basic render")


def is_rasteriser(device_name: str) -> bool:
    return any(name in device_name.lower() for name in _NAMES)

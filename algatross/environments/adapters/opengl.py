"""Prepares a process for the libraries that draw with OpenGL, on machines with no display too."""

import contextlib
import ctypes.util
import importlib
import os
import sys


def load_triton_first() -> None:
    """Import Triton, which torch may do at any time, and which crashes if Mesa is loaded before."""
    with contextlib.suppress(ImportError):
        importlib.import_module("triton")


def choose_mujoco_backend() -> None:
    """Have MuJoCo draw off the screen, if it is in use and there is no display."""
    if "mujoco" not in sys.modules or sys.platform != "linux":
        return
    load_triton_first()
    if not {"DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"} & os.environ.keys():
        os.environ["MUJOCO_GL"] = "egl" if ctypes.util.find_library("EGL") else "osmesa"

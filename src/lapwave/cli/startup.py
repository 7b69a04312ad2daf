"""Load the libraries that every command needs, out of the garbage collector's sight.

They are some 400,000 objects that live as long as the process. Searching them for cycles, again and again while they
load and once more at the exit, would be nearly half of a short command's time.
"""

import atexit
import gc
import sys
from importlib import import_module


def load_libraries() -> None:
    """In a program that has loaded torch by itself, and only calls the command, this changes nothing."""
    if "torch" in sys.modules:
        return
    gc.disable()
    try:
        import_module("lapwave.io.reading")
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)

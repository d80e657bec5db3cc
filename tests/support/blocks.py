"""A block of work that a helper can import quickly."""

import os
import time


def square(number, parent, sent):
    """Return it with the id of this process, which signals itself first unless it is `parent`."""
    if sent and os.getpid() != parent:
        os.kill(os.getpid(), sent)
    time.sleep(0.02)
    return number * number, os.getpid()

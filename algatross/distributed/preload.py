"""Every worker of a private Ray imports this first.

Collecting garbage at Python's usual pace while torch and pyribs are imported takes half a second.
"""

import gc

gc.set_threshold(200_000)

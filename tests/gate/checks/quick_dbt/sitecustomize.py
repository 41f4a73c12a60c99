"""dbt spends a fifth of each start on collecting garbage, and the tests start it hundreds of times."""

import atexit
import gc

gc.disable()
atexit.register(gc.freeze)

"""Reads a file into a pyarrow table, and prints its rows and the seconds that this took."""

import sys
import time

import pyarrow

import tickwire

# The first table makes pyarrow import more of itself.
pyarrow.table({"warm": [1]})
start = time.perf_counter()
table = pyarrow.table(tickwire.read(sys.argv[1]))
print(table.num_rows, time.perf_counter() - start)

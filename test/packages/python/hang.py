"""A test that waits to be killed, after forking a child that holds the node's pipe."""

import os
import time
from pathlib import Path


def test_hang(anillo):
    if os.fork() > 0:
        Path("hanging").write_text(f"{anillo.pid}\n")
    time.sleep(120)

"""The anillo command."""

import os
import signal
import subprocess
import sys

from ._process import BINARY


def main() -> None:
    command = [str(BINARY), *sys.argv[1:]]
    if sys.platform == "win32":  # Its exec returns to the shell at once.
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the binary.
        sys.exit(subprocess.call(command))
    os.execv(BINARY, command)


if __name__ == "__main__":
    main()

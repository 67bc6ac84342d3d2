"""Types at the interactive shell through a pseudo-terminal."""

import os
import pty
import select
import subprocess
import termios

import pytest


@pytest.mark.parametrize("node", ["plain"], indirect=True)
def test_prompt(binary, node, tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 200))
    command = [binary, "shell", "--host", f"127.0.0.1:{node.port}"]
    environment = {"HOME": str(tmp_path), "TERM": "xterm"}
    shell = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment)

    def press(keys, *expected):
        os.write(screen, keys.encode())
        shown = ""
        for text in expected:
            while text not in shown:
                assert select.select([screen], [], [], 60)[0], f"no {text!r} in {shown!r}"
                shown += os.read(screen, 4096).decode()
            shown = shown.split(text, 1)[1]

    try:
        press("", "anillo> ")
        press("USE app; CREATE TABLE words (initial int, spelling text, -- a comment\r", "... ")
        press("PRIMARY KEY (initial, spelling));\r", "\n", "anillo:app> ")
        for word in ("one", "two"):
            press(f"INSERT INTO words (initial, spelling) VALUES (1, '{word}');\r", "\n", "anillo:app> ")
        press("PAGING 1\r", "\n", "anillo:app> ")
        press("sele\t * from wor\t where init\t = 1;\r", "| one", "Enter for more")
        press("q\r", "anillo:app> ")
        press("PAGING OFF\r", "\n", "anillo:app> ")
        press("\x1b[A\x1b[A\r", "| two", "(2 rows)", "anillo:app> ")
        press("SELECT password;\r", "SyntaxError", "anillo:app> ")
        press("exit\r")
        assert shell.wait(60) == 0
    finally:
        shell.kill()
    history = (tmp_path / ".anillo_history").read_text()
    assert "select * from words where initial = 1;" in history
    assert "spelling text, PRIMARY KEY" in history
    assert "password" not in history

#!/usr/bin/env python3
"""Calls a deploy hook, and waits until the shortener's /health shows the new version on the expected backend.

It reads DEPLOY_HOOK_URL, HEALTH_URL, EXPECTED_BACKEND and VERSION, and does nothing if neither URL is set.
"""

import json
import os
import sys
import time
from http.client import HTTPException
from urllib.request import Request, urlopen

REQUEST_SECONDS = 30


def health(url: str) -> dict[str, str]:
    try:
        with urlopen(url, timeout=REQUEST_SECONDS) as response:
            return dict(json.load(response))
    except (OSError, HTTPException, ValueError, TypeError) as error:  # usual while the old version gives way
        return {"error": str(error)}


def main() -> None:
    settings = {
        name: os.environ.get(name, "") for name in ("DEPLOY_HOOK_URL", "HEALTH_URL", "EXPECTED_BACKEND", "VERSION")
    }
    hook, health_url, backend, version = settings.values()
    if not hook and not health_url:
        print("No deploy hook is set, so nothing is deployed.")
        return
    if missing := [name for name, value in settings.items() if not value]:
        sys.exit(f"Not set: {', '.join(missing)}")
    try:
        urlopen(Request(hook, data=b"", method="POST"), timeout=REQUEST_SECONDS).close()
    except OSError as error:
        sys.exit(f"The deploy hook failed: {error}")
    except (HTTPException, ValueError) as error:  # whose text may quote the URL, a secret
        sys.exit(f"The deploy hook failed: DEPLOY_HOOK_URL does not name an HTTP service ({type(error).__name__})")

    patience = float(os.environ.get("DEPLOY_SECONDS", "600"))
    deadline = time.monotonic() + patience
    while (seen := health(health_url)).get("version") != version or seen.get("status") != "ok":
        if time.monotonic() > deadline:
            sys.exit(f"Version {version} did not become healthy; /health last gave {seen}")
        time.sleep(patience / 200)
    if seen.get("backend") != backend:
        sys.exit(f"Version {version} runs on the backend {seen.get('backend')}, not {backend}")
    print(f"Version {version} is healthy on {backend}.")


if __name__ == "__main__":
    main()

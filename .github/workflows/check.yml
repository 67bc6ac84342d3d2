name: check

on:
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      # The upgrade test builds the first release from history.
      - uses: actions/checkout@v4
        with: { fetch-depth: 0 }
      - uses: actions/setup-go@v5
        with: { go-version: 1.26.x }
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: "17" }
      - uses: mamba-org/setup-micromamba@v2
      # Ubuntu otherwise denies Chromium the namespaces of its sandbox.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/check.yml
  release:
    needs: check
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with: { fetch-depth: 0 }
      - uses: actions/setup-go@v5
        with: { go-version: 1.26.x }
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: "17" }
      - uses: actions/setup-python@v5
        with: { python-version: "3.13" }
      - run: pip install --requirement packaging/requirements.txt
      - uses: goreleaser/goreleaser-action@v6
        with: { args: release --clean --draft }
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
      # GoReleaser has no step that follows all builds, and the npm package and the jar need every binary.
      - run: packaging/packages.py --release dist
      - run: |
          gh release upload "$GITHUB_REF_NAME" --clobber dist/packages/* dist/*_checksums.txt
          gh release edit "$GITHUB_REF_NAME" --draft=false
        env:
          GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}

name: drill

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  drill:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: { go-version: 1.26.x }
      - run: go install ./cmd/anillo
      - run: scripts/drill
        env:
          ANILLO_REPO: ${{ secrets.ANILLO_REPO }}
          ANILLO_PASSPHRASE: ${{ secrets.ANILLO_PASSPHRASE }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}

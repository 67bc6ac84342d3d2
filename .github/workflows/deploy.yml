name: deploy

on:
  push:
    branches: [main]

permissions:
  contents: read

concurrency: deploy

jobs:
  check:
    uses: ./.github/workflows/check.yml
  deploy:
    needs: check
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      VERSION: ${{ github.sha }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build .
      - run: docker build --target test .
      - run: docker build --file examples/shortener/Dockerfile --build-arg VERSION .
      - run: scripts/deploy.py
        env:
          DEPLOY_HOOK_URL: ${{ secrets.DEPLOY_HOOK_URL }}
          HEALTH_URL: ${{ secrets.HEALTH_URL }}
          EXPECTED_BACKEND: ${{ vars.EXPECTED_BACKEND }}

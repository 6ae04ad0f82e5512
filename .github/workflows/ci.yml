name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    container: python:3.11  # Debian, whose chromium is a plain package
    timeout-minutes: 45
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu  # or pip takes torch's CUDA build
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest  # it comes with Chrome and g++, which .ci/run installs where they are missing
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The same commands as .ci/run, in the same order. A test holds that.
      - run: ./dev lint
      - run: ./dev test tests/unit
      - run: ./dev test --ignore tests/unit

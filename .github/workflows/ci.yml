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
    # `.ci/run` installs Debian's Chromium, which Ubuntu has only as a snap.
    container:
      image: python:3.11-bookworm
      options: --shm-size=2g # for Ray's object store
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # some tests run the source of earlier releases
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

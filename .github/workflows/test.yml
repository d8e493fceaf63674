name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 75 # .ci/run takes about 45 on two cores
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the tests build version 0.1.0 from its commit
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
          cache: false # root has a cache of its own
      - uses: mamba-org/setup-micromamba@v3 # for the linters and the other servers
      - name: Allow the user namespaces that the second tier needs
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run .ci/run as root, which its second tier needs
        run: sudo env "PATH=$PATH" .ci/run

  action:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    services:
      redis:
        image: redis:8
        ports: ["6379:6379"]
    steps:
      - uses: actions/checkout@v7
      - uses: ./
        with:
          key: action
          wait: 1m
          run: redlock-run status --key action | grep "runs/$GITHUB_RUN_ID"

name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  cpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/ortx
          key: cpu-${{ github.sha }}
          restore-keys: cpu-
      - run: .ci/run

  # It needs a runner of your own with an sm_80 or later, so it never runs the code of a pull request.
  gpu:
    if: github.event_name != 'pull_request' && vars.HAS_GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Refuse to pass by skipping
        run: scripts/ortx run models/classifier.onnx --device cuda
      - run: scripts/smoke-no-cudnn
      - run: scripts/test unit onnx-gpu
      - run: .env/bin/python -m pytest -q tests/plugin tests/cli/test_libraries.py
        env:
          ORTX_PLUGIN: ${{ github.workspace }}/build/libortx_ep.so
          ORTX_TEST_DEVICE: cuda

# Everything needed to build and test ortx. scripts/setup creates it in .env/.
name: ortx
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - onnx=1.22
  - libonnx=1.22
  - libprotobuf
  - cli11
  - fmt
  - spdlog=1.17
  - doctest
  - nlohmann_json
  - eigen
  - miniz
  - libutf8proc
  - re2
  - xxhash
  - libpng
  - libjpeg-turbo
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake
  - ninja
  - ccache
  - patchelf
  - cuda-version=13.0
  - cuda-nvrtc-dev
  - cuda-driver-dev
  - cuda-cudart-dev
  - pytest
  - clang-tools=22
  - clang-22  # The built-in headers that clang-tidy needs.
  - ruff
  - mypy
  - pip
  - pip:
      - onnxruntime

# scripts/conda-package builds this. Three libraries come from the Debian packages that are unpacked in
# KERNTAP_DEBIAN_ROOT, and the rest from conda-forge. It lacks Zydis and libiberty. Its protobuf-c would tie the user's
# environment to one release of libprotobuf, which PyTorch's packages pin too.
context:
  version: ${{ env.get("KERNTAP_VERSION") }}
  debian_root: ${{ env.get("KERNTAP_DEBIAN_ROOT") }}

package:
  name: kerntap
  version: ${{ version }}

source:
  path: ../..

build:
  script:
    env:
      DEBIAN_ROOT: ${{ debian_root }}
    content: |
      libraries=$DEBIAN_ROOT/usr/lib/$(uname -m)-linux-gnu
      mkdir debian-headers
      cp -r "$DEBIAN_ROOT"/usr/include/{libiberty,protobuf-c,Zydis,Zycore} debian-headers
      export CFLAGS="$CFLAGS -isystem $PWD/debian-headers" CUDA_HOME=$PREFIX ROCM_PATH=$PREFIX
      cmake --preset package $CMAKE_ARGS -DKERNTAP_DEBIAN_ROOT="$DEBIAN_ROOT" \
        -DZYDIS_LIBRARY="$libraries/libZydis.so" -DIBERTY_LIBRARY="$libraries/libiberty.a" \
        -DPROTOBUF_C_LIBRARY="$libraries/libprotobuf-c.a"
      cmake --build build-package --parallel "$CPU_COUNT"
      cmake --install build-package --strip

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - cmake
    - ninja
    - pkg-config
    - protobuf-c
  host:
    - elfutils
    - glib
    - json-c
    - liblzma-devel # for the pkg-config file of libdw
    - libsqlite
    - xxhash
    - zlib
    - zstd
    # Only the vendors' headers are used. The machine's own libraries are loaded at run time.
    - cuda-version 12.8.*
    - cuda-cudart-dev
    - cuda-cupti-dev
    - cuda-nvtx-dev
    - if: x86_64
      then: [cuda-crt-dev_linux-64, rocr-runtime 6.3.3.*]
      else: cuda-crt-dev_linux-aarch64
  ignore_run_exports:
    from_package: [cuda-cudart-dev, cuda-cupti-dev, cuda-nvtx-dev, cuda-version, liblzma-devel, rocr-runtime, xxhash]

tests:
  - script: kerntap --version
  - package_contents:
      files: [lib/kerntap/libkerntap-cuda.so]

about:
  summary: A profiler for GPU and JIT-compiled kernels
  license: MIT
  license_file: LICENSE

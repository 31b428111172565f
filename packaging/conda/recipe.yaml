# rattler-build build --recipe packaging/conda --channel conda-forge
# It makes one package for each MPI in variants.yaml.

package:
  name: farside
  version: 1.0.0

source:
  path: ../..

build:
  number: 0
  string: mpi_${{ mpi }}_h${{ hash }}_0
  skip: not linux
  script:
    - ./autogen.sh
    - ./configure --prefix="$PREFIX" --with-mpi="$PREFIX/bin/mpicc" --with-verbs --with-uct --without-ofi
    - make -j"$CPU_COUNT"
    - make install

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - autoconf
    - automake
    - libtool
    - make
    - pkg-config
  host:
    - ${{ mpi }}
    - elfutils
    - libhwloc
    - rdma-core
    - ucx
    # What the .pc files of elfutils and libhwloc ask for.
    - bzip2
    - liblzma-devel
    - libxml2-devel
    - zlib
    - zstd
  run:
    - ${{ mpi }}

tests:
  - files:
      source: [examples/work_queue.py]
    requirements:
      run: [mpi4py]
    script:
      - farside-info --components
      - timeout 120 farside --require mpiexec -n 2 python examples/work_queue.py

about:
  summary: One-sided communication for MPI
  license: BSD-3-Clause
  license_file: LICENSE

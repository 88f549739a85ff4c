# rattler-build build --experimental -r conda-recipe
# The flag is for load_from_file, which reads the version from the package.
context:
  source: ${{ load_from_file("../sycl_reduce/__init__.py") }}
  version: ${{ (source | split('__version__ = "') | last) | split('"') | first }}

package:
  name: sycl_reduce
  version: ${{ version }}

source:
  path: ..

build:
  noarch: python
  script: python -m pip install . --no-deps --no-build-isolation
  python:
    entry_points:
      - sycl-reduce = sycl_reduce._cli.main:main

requirements:
  host:
    - python 3.11.*
    - hatchling >=1.27
    - pip
  run:
    - python >=3.11,<3.15
    - dpctl >=0.22.1,<0.23
    - dpnp >=0.20,<0.21
    - intel-opencl-rt >=2026,<2027
    - numpy >=2
    - filelock >=3.13
    - ml_dtypes >=0.5
    - pandas >=2.2.2
    - platformdirs >=4
    - psutil >=5.9
    - tabulate >=0.9
    - tqdm >=4.66

tests:
  - files:
      recipe:
        - check.py
    script:
      - python check.py
      - sycl-reduce devices

about:
  summary: "Reductions for SYCL devices: one read, at memory speed, with the same bits every run"
  license: Apache-2.0
  license_file: LICENSE

PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
export PATH := $(BIN):$(PATH)

CXX_FILES = $(shell find src bindings tests benchmarks examples -name '*.cpp' -o -name '*.cu' -o -name '*.[ch]')
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(BIN)/python \
	-DEMBERTIDE_TESTS=ON -DEMBERTIDE_CUDA=HOST
TOOLKIT = $(shell echo $(CURDIR)/$(VENV)/lib/python*/site-packages/nvidia/cu13)
# How far clang's analyzer follows each function. Its own default takes over half of the lint's time.
ANALYZED_STATES = 15000
# What `make test-cuda` compiles for. Empty for all that an installation has.
CUDA_ARCHITECTURES = 75
FLOORS := build/floors
CLUSTER := build/cluster
WHEEL := build/wheel
PYTEST = -m pytest -q -n 2 --dist loadfile
# The front's build, for pip. Its folder is kept, so that rebuilds are quick.
FRONT = -q --no-build-isolation --no-deps -Cbuild-dir=build/python -Cinstall.strip=false \
	-Ccmake.define.EMBERTIDE_CUDA=HOST
STUBS = $(BIN)/python -m nanobind.stubgen -q -m embertide._core -o

.PHONY: demo install test test-cpp test-python test-sanitize test-threads test-full test-arm test-install \
	test-cuda test-floors test-fuzz test-kills test-slow googletest lint format stubs bench bench-large bench-gpu \
	test-cluster wheel wheelhouse quality figures docs docs-output clean

demo: install
	rm -rf build/demo
	$(BIN)/embertide generate --out build/demo/train --rows 1000000
	$(BIN)/embertide generate --out build/demo/test --rows 100000 --seed 1
	$(BIN)/embertide train build/demo/train --label click --eval build/demo/test \
		--out build/demo/model

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: requirements-%.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -r $<
	touch $@

install: $(VENV)/dev.installed
	$(BIN)/python -m pip install $(FRONT) -e .

# The sdist, and a manylinux wheel for PYTHON that is built from it, in dist/.
wheel:
	$(PYTHON) -m venv --clear $(WHEEL)
	$(WHEEL)/bin/python -m pip install -q -r requirements-wheel.txt
	$(WHEEL)/bin/python -m build -o $(WHEEL)/built
	PATH=$(CURDIR)/$(WHEEL)/bin:$$PATH auditwheel repair -w dist $(WHEEL)/built/*.whl
	cp $(WHEEL)/built/*.tar.gz dist

googletest:
	@tests/install-packages /usr/include/gtest/gtest.h libgtest-dev || \
		echo "CMake will look for GoogleTest, and download it if there is none"

test: test-cpp test-python

test-cpp: $(VENV)/dev.installed googletest
	$(CONFIGURE) -B build/cpp
	cmake --build build/cpp
	build/cpp/tests/cpp/embertide_tests --gtest_brief=1

# Two workers share the cores, so PyTorch's threads must not spin.
test-python test-slow: export OMP_WAIT_POLICY = passive
test-python: install $(VENV)/test.installed
	@tests/install-packages /usr/bin/curl curl
	$(BIN)/python $(PYTEST)

# The oldest wheel that pyproject.toml allows of each dependency and extra, and the test tools that
# go with those.
$(FLOORS)/pins.txt: pyproject.toml requirements-test.txt
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python -m pip install -q uv
	$(FLOORS)/bin/uv pip compile -q -p $(FLOORS) pyproject.toml --all-extras --no-deps \
		--resolution lowest-direct --only-binary :all: -o $@.new
	grep -Ev '^(torch==|tensorflow|clang-|import-linter|mypy|ruff)' requirements-test.txt | \
		$(FLOORS)/bin/uv pip install -q -p $(FLOORS) -r $@.new -r -
	mv $@.new $@

test-floors: $(VENV)/dev.installed $(FLOORS)/pins.txt
	rm -rf $(FLOORS)/wheel
	$(BIN)/python -m pip wheel $(FRONT) -w $(FLOORS)/wheel .
	$(FLOORS)/bin/uv pip install -q -p $(FLOORS) --reinstall --no-deps $(FLOORS)/wheel/*.whl
	PATH=$(CURDIR)/$(FLOORS)/bin:$$PATH python $(PYTEST) $(TESTS)

test-sanitize: $(VENV)/dev.installed googletest
	$(CONFIGURE) -B build/asan -DEMBERTIDE_SANITIZE=address,undefined -DEMBERTIDE_WERROR=ON
	cmake --build build/asan
	build/asan/tests/cpp/embertide_tests --gtest_brief=1

test-threads: $(VENV)/dev.installed googletest
	$(CONFIGURE) -B build/tsan -DEMBERTIDE_SANITIZE=thread
	cmake --build build/tsan
	setarch -R build/tsan/tests/cpp/embertide_tests --gtest_brief=1

# Compiles and links with NVIDIA's wheels, which lack some of a toolkit's links. The tests need a GPU.
test-cuda: $(VENV)/dev.installed $(VENV)/cuda.installed googletest
	ln -sfn lib $(TOOLKIT)/lib64
	for name in cudart cublas cublasLt; do ln -sf lib$$name.so.13 $(TOOLKIT)/lib/lib$$name.so; done
	$(CONFIGURE) -B build/cuda -DEMBERTIDE_CUDA=ON -DCMAKE_CUDA_FLAGS=--Werror=all-warnings \
		-DCMAKE_CUDA_COMPILER=$(TOOLKIT)/bin/nvcc \
		$(if $(CUDA_ARCHITECTURES),-DCMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCHITECTURES),-UCMAKE_CUDA_ARCHITECTURES)
	cmake --build build/cuda --target embertide_tests
	build/cuda/tests/cpp/embertide_tests --gtest_brief=1 --gtest_filter='OnDevice*:*/device*'

test-arm: $(VENV)/dev.installed googletest
	tests/cross-arm

test-install:
	PYTHON=$(PYTHON) tests/install-routes

test-fuzz: $(VENV)/dev.installed
	tests/fuzz/run 300

test-slow: install $(VENV)/test.installed $(VENV)/trainers.installed
	$(BIN)/python $(PYTEST) -m slow

test-kills: install $(VENV)/test.installed
	$(BIN)/python tests/python/model/random_kills.py 200

# After the test requirements, so that it keeps their PyTorch.
$(VENV)/trainers.installed: $(VENV)/test.installed

$(CLUSTER)/installed: requirements-cluster.txt
	$(PYTHON) -m venv --clear $(CLUSTER)
	$(CLUSTER)/bin/python -m pip install -q -r $<
	touch $@

test-cluster: $(VENV)/dev.installed $(CLUSTER)/installed
	tests/install-packages /usr/bin/java default-jre-headless
	rm -rf $(CLUSTER)/wheel
	$(BIN)/python -m pip wheel $(FRONT) -w $(CLUSTER)/wheel .
	$(CLUSTER)/bin/python -m pip uninstall -q -y embertide
	$(CLUSTER)/bin/python -m pip install -q "$$(echo $(CLUSTER)/wheel/*.whl)[events]"
	$(CLUSTER)/bin/python -m pytest -q tests/cluster

test-full: ANALYZED_STATES = 225000
test-full: CUDA_ARCHITECTURES =
test-full: lint test test-floors test-sanitize test-cuda test-threads test-fuzz test-kills test-arm \
	test-slow test-cluster test-install

lint: docs install $(VENV)/test.installed $(VENV)/cuda.installed googletest
	ruff format --check .
	ruff check .
	mypy
	lint-imports --no-cache
	tests/include-order
	$(STUBS) build/_core.pyi && diff -u python/embertide/_core.pyi build/_core.pyi
	tests/install-packages /usr/include/rocksdb/db.h librocksdb-dev
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(CONFIGURE) -B build/lint -DEMBERTIDE_PYTHON=ON -DEMBERTIDE_UNITY=OFF
	@echo $(filter %.cpp %.cu,$(CXX_FILES)) | xargs -n 1 -P $$(nproc) clang-tidy --quiet \
		-p build/lint $(addprefix --extra-arg=,-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZED_STATES))

format: $(VENV)/test.installed
	ruff check --fix-only -q .
	ruff format -q .
	@clang-format -i $(CXX_FILES)

stubs: install
	$(STUBS) python/embertide/_core.pyi

# The manual as a site, in build/site. The Python API's pages import the package.
docs: install $(VENV)/docs.installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build --strict

# Runs the pages that show real output and pictures, and writes those anew. It needs Chromium.
docs-output: install $(VENV)/test.installed
	REFRESH_MANUAL=1 $(BIN)/python -m pytest -q tests/python/test_manual.py -k samples

# The manual's figures, from benchmarks/figures.json.
FIGURES = $(BIN)/python benchmarks/report.py
figures: $(VENV)/test.installed
	$(FIGURES)

bench bench-large quality: export RECORD_FIGURES ?= 1
bench: install $(VENV)/test.installed $(VENV)/bench.installed
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/whole_process.py
	$(BIN)/python benchmarks/default_step.py
	$(BIN)/python benchmarks/cores.py
	$(BIN)/python benchmarks/profiled.py
	$(BIN)/python benchmarks/zoo.py
	$(BIN)/python benchmarks/frameworks.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/translated.py
	$(BIN)/python benchmarks/serving.py
	tests/install-packages /usr/bin/wrk wrk
	$(BIN)/python benchmarks/server.py
	$(BIN)/python benchmarks/deltas.py
	$(BIN)/python benchmarks/freshness.py
	$(BIN)/python benchmarks/table_memory.py
	$(BIN)/python benchmarks/compact_rows.py
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/reading_memory.py
	$(FIGURES)

quality: install $(VENV)/test.installed $(VENV)/bench.installed
	$(BIN)/python benchmarks/quality.py
	$(BIN)/python benchmarks/retrieval.py
	$(FIGURES)

# What bench-gpu installs, for the Python of the machine that will run it. CMake and NumPy, which are
# large, are left to that machine, and the oldest pyarrow is the smallest.
WHEELHOUSE_PYTHON = 3.12
OFFLINE_NEEDS = grep -v '^cmake' requirements-dev.txt
wheelhouse:
	rm -rf wheelhouse
	$(OFFLINE_NEEDS) | sed 's/^pyarrow>=/pyarrow==/' | $(PYTHON) -m pip download -q -d wheelhouse \
		--python-version $(WHEELHOUSE_PYTHON) --only-binary :all: -r /dev/stdin
	rm wheelhouse/numpy-*.whl
	du -sh --si wheelhouse

# Needs a GPU, a toolkit, CMake, and a Python with pip, PyTorch and NumPy. It downloads nothing, and
# installs what that Python lacks from the wheelhouse, in an environment of its own on top of it.
DEVICE = cuda
OFFLINE := build/offline
bench-gpu: PATH := $(subst $(BIN):,,$(PATH))
bench-gpu:
	$(PYTHON) -m venv --clear --without-pip $(OFFLINE)/venv
	$(PYTHON) -c 'import sys; print(*filter(None, sys.path), sep="\n")' > \
		"$$(echo $(OFFLINE)/venv/lib/python*/site-packages)/outer.pth"
	$(OFFLINE_NEEDS) | $(OFFLINE)/venv/bin/python -m pip install -q --no-index -f wheelhouse -r /dev/stdin
	$(OFFLINE)/venv/bin/python -m pip install -q --no-index --no-build-isolation --no-deps \
		--ignore-installed -Cbuild-dir=$(OFFLINE)/$(DEVICE) \
		$(if $(filter emulated,$(DEVICE)),-Ccmake.define.EMBERTIDE_CUDA=HOST,\
		-Ccmake.define.EMBERTIDE_CUDA=ON -Ccmake.define.CMAKE_CUDA_ARCHITECTURES=native) .
	$(OFFLINE)/venv/bin/python -m embertide check --device $(DEVICE)
	$(OFFLINE)/venv/bin/python benchmarks/gpu.py --device $(DEVICE)

bench-large: install $(VENV)/test.installed
	tests/install-packages /usr/include/rocksdb/db.h librocksdb-dev
	tests/install-packages /usr/bin/fio fio
	$(CXX) -std=c++20 -O3 -fno-math-errno benchmarks/rocksdb_peer.cpp -lrocksdb -o build/rocksdb_peer
	$(BIN)/python benchmarks/spill.py
	$(BIN)/python benchmarks/capped.py
	$(BIN)/python benchmarks/one_large_table.py
	$(BIN)/python benchmarks/resuming.py
	$(BIN)/python benchmarks/many_events.py
	$(BIN)/python benchmarks/spelling.py
	tests/install-packages /usr/bin/wrk wrk
	$(BIN)/python benchmarks/soak.py
	$(FIGURES)

clean:
	rm -rf build $(VENV)

PYTHON ?= python3
SOURCES := $(shell find native -type f) CMakeLists.txt pyproject.toml
INSTALL = -m pip install --quiet --disable-pip-version-check
LIGHT = tests --ignore tests/interop --ignore tests/release
# The longest come first, so that the last to finish do not run alone.
LONGEST = $(wildcard tests/release/test_*.py) tests/interop/test_native_builds.py tests/interop/test_examples.py
HEAVY = $(LONGEST) $(filter-out $(LONGEST),$(wildcard tests/interop/test_*.py))
# Ray, TFDS and the cloud clients get a network with nothing but loopback.
OFFLINE = unshare $(if $(filter 0,$(shell id -u)),,--map-root-user) --net \
	sh -c 'ip link set lo up && exec "$$@"' sh
PACKAGES_OF = $$($(1)/bin/python -c 'import site; print(site.getsitepackages()[0])')
STRICT = $(if $(TFREEL_TEST_DATA),--no-skips)
# Many containers set this, and then each of the tests' processes compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo wheels test lint test-all test-gpu benchmark benchmark-gpu

demo: .venv/installed
	.venv/bin/python examples/demo.py demo $(if $(IMAGES),"$(IMAGES)")

# WHEELS may narrow it, as in WHEELS="--platforms win-64 --pythons 3.12".
wheels: | .venv/bin/python
	.venv/bin/python $(INSTALL) -r requirements/wheels.txt
	.venv/bin/python building/wheels.py $(WHEELS)

test: lint
	.venv/bin/pytest -q -n auto $(PYTEST_FLAGS) $(LIGHT)

lint: .venv/installed .venv/checkers
	.venv/bin/ruff check
	.venv/bin/ruff format --check --quiet
	.venv/bin/mypy
	.venv/bin/lint-imports > /dev/null || .venv/bin/lint-imports
	@.venv/bin/clang-format --dry-run --Werror $(filter %.cc %.h,$(SOURCES))

# Each file with real peers gets its own process: frameworks do not all share one happily.
test-all: .venv-all/installed build/tools/bin/weed
	build/tools/bin/actionlint .github/workflows/*.yml
	$(MAKE) -j 3 --keep-going --output-sync --no-print-directory $(HEAVY)

.PHONY: $(HEAVY)
$(HEAVY):
	$(if $(findstring release,$@),,$(OFFLINE)) .venv-all/bin/pytest -q $(STRICT) $@

# These two need an NVIDIA GPU. GPU_PYTHON names another Python that has tfreel and the peers.
GPU_PYTHON ?= .venv-all/bin/python
GPU_SETUP = $(if $(filter .venv-all/%,$(GPU_PYTHON)),.venv-all/installed)

test-gpu: $(GPU_SETUP)
	$(GPU_PYTHON) -m pytest -q --gpu tests/gpu
	$(GPU_PYTHON) -m pytest -q --gpu tests/gpu/on_a_card.py
	for tool in memcheck initcheck; do compute-sanitizer --tool $$tool --error-exitcode 1 \
		$(GPU_PYTHON) -m pytest -q --gpu tests/gpu -k "sampling or recipes or damaged" || exit 1; done

benchmark-gpu: $(GPU_SETUP)
	$(GPU_PYTHON) benchmarks/gpu.py "$(IMAGES)"
	$(GPU_PYTHON) benchmarks/compare.py "$(IMAGES)" --only photos recipe simclr --rounds 3

benchmark: .venv-all/installed build/tools/bin/weed
	.venv-all/bin/python benchmarks/compare.py "$(IMAGES)"

.venv/bin/python .venv-all/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

.venv/installed: $(SOURCES) | .venv/bin/python
	.venv/bin/python $(INSTALL) --editable .
	touch $@

.venv/checkers: requirements/test.txt | .venv/bin/python
	.venv/bin/python $(INSTALL) -r $<
	touch $@

# Only a small part of these gigabytes is ever imported, so none is compiled ahead.
.venv-all/peers: $(wildcard requirements/*) | .venv-all/bin/python
	.venv-all/bin/python $(INSTALL) --no-compile -r requirements/peers.txt
	.venv-all/bin/python $(INSTALL) --no-compile --no-deps -r requirements/bare.txt
	touch $@

# The peers' environment uses the other one's build of tfreel.
.venv-all/installed: .venv/installed .venv-all/peers
	echo "import site; site.addsitedir(r'$(call PACKAGES_OF,.venv)')" \
		> "$(call PACKAGES_OF,.venv-all)/tfreel.pth"
	touch $@

# An S3 server, the workflow checker, a Python without a GIL, and the fastest peer's decoder.
build/tools/bin/weed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/build/tools" --override-channels \
		--channel conda-forge seaweedfs=4.18 actionlint=1.7.12 python-freethreading libjpeg-turbo

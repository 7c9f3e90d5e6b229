# A thin layer over CMake. Each target first installs what it lacks; NO_INSTALL=1 leaves the system's packages alone.
BUILD := build
TOOLS := $(BUILD)/tools
PEERS := $(BUILD)/peers
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
PREFIX ?= /usr/local
# Not every shell expands the ~ in PREFIX=~/.local.
INSTALL_PREFIX = $(PREFIX:~/%=$(HOME)/%)
FUZZ ?= $(patsubst tests/fuzz/fuzz_%,%,$(basename $(wildcard tests/fuzz/fuzz_*)))
FUZZ_SECONDS ?= 600
# More than a small machine has cores: most tests on real servers are waiting.
PLATFORM_WORKERS ?= 4

SMALL_SPECIMENS = bookworm/librocrand1 sid/libgloo-rocm-0 $(addprefix experimental/,librocfft0 libhipsparselt0 libmiopen1)
LARGE_SPECIMENS = sid/libmagma-sparse2-rocm $(addprefix experimental/,librocblas5 librccl1 libhipblaslt1 librocrand1)
C_FILES = $(shell find src tests -name '*.[ch]')
SCRIPTS = .ci/run $(wildcard scripts/*.sh src/platform/*/*.sh tests/beds/*.sh)
# The interpreter of an environment that has PyTorch, made if there is none.
TORCH_PYTHON = python=$$(scripts/torch-python.sh $(BUILD)/rocready cpu)
# Under `sudo make install` the checkout's owner does any building, so that nothing in it becomes root's.
AS_OWNER = $(if $(filter $(SUDO_UID),$(shell [ "$$(id -u)" = 0 ] && stat -c %u .)),sudo -u '$(SUDO_USER)')

MAKEFLAGS += --no-print-directory
.PHONY: all run install package test test-unit test-e2e test-platforms test-hardware test-fresh
.PHONY: prefetch bed lint lint-quick tidy fuzz format docs pins bench clean

all:
	@scripts/packages.sh build
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	@cmake --build $(BUILD) --parallel $(JOBS) -- --silent

run: all
	@scripts/packages.sh python data
	@scripts/run-example.sh $(BUILD)/rocready $(if $(CPU),cpu)

install:
	@scripts/packages.sh build
	@$(AS_OWNER) $(MAKE) all NO_INSTALL=1 BUILD='$(BUILD)' CMAKE_FLAGS='$(CMAKE_FLAGS)'
	@$(AS_OWNER) touch $(BUILD)/install_manifest.txt
	@umask 022 && DESTDIR='$(DESTDIR)' cmake --install $(BUILD) --strip --prefix '$(INSTALL_PREFIX)' >/dev/null
	@echo "Installed $(DESTDIR)$(INSTALL_PREFIX)/bin/rocready; $(BUILD)/install_manifest.txt lists all the files."

package: all
	@scripts/packages.sh package
	@umask 022 && cd $(BUILD) && cpack -B packages >/dev/null
	@ls $(BUILD)/packages/rocready*

test: test-unit test-e2e

test-unit:
	@scripts/packages.sh build test
	@cmake -S . -B $(BUILD)/sanitized --log-level=WARNING -DCMAKE_BUILD_TYPE=Debug -DROCREADY_SANITIZE=ON \
	    -DROCREADY_TESTS=ON $(CMAKE_FLAGS) >/dev/null
	@cmake --build $(BUILD)/sanitized --parallel $(JOBS) -- --silent
	@cd $(BUILD)/sanitized && ctest --output-on-failure

test-e2e: all $(TOOLS)/ready
	@scripts/packages.sh test data
	@$(TORCH_PYTHON) && ROCREADY_PYTHON=$$python $(TOOLS)/bin/pytest -n auto --maxprocesses 4 -m 'not platforms' \
	    $(PYTEST_FLAGS)

test-platforms: all $(TOOLS)/ready
	@scripts/packages.sh test package installs llvm beds data engines slurm
	@scripts/fetch-peers.sh $(PEERS)
	@scripts/fetch-prism.sh $(PEERS)
	@scripts/fetch-specimens.sh $(PEERS)/debian $(SMALL_SPECIMENS)
	@$(TORCH_PYTHON) && ROCREADY_PYTHON=$$python $(MAKE) prefetch
	@$(TORCH_PYTHON) && ROCREADY_PYTHON=$$python $(TOOLS)/bin/pytest -n $(PLATFORM_WORKERS) --dist loadgroup \
	    -m platforms $(PYTEST_FLAGS)

test-hardware: all
	@scripts/packages.sh python data triton
	@scripts/test-hardware.sh $(BUILD)/rocready rocready-hardware.tar.gz

test-fresh:
	@scripts/packages.sh fresh
	@scripts/fresh-machine.sh

# The slow downloads and builds. This may run in the background beside any other target, which then waits for it.
prefetch:
	@scripts/packages.sh python
	@scripts/fetch-polyaxon.sh $(PEERS)
	@scripts/fetch-cluster.sh $(PEERS)
	@[ -z "$$ROCREADY_PYTHON" ] || scripts/fetch-swift.sh $(PEERS) "$$ROCREADY_PYTHON"

bed: all $(TOOLS)/ready prefetch
	@scripts/packages.sh test beds
	@scripts/fetch-peers.sh $(PEERS)
	@$(TORCH_PYTHON) && PYTHONPATH=tests:tests/e2e exec $(TOOLS)/bin/python -B -m beds "$$python"

lint: lint-quick tidy

lint-quick: all $(TOOLS)/ready
	@scripts/packages.sh lint test
	@echo clang-format && clang-format --dry-run --Werror $(C_FILES)
	$(TOOLS)/bin/ruff format --check --quiet
	$(TOOLS)/bin/ruff check --quiet
	shellcheck $(SCRIPTS)
	$(TOOLS)/bin/python scripts/check_source.py
	$(TORCH_PYTHON) && for source in probe scripts $(sort $(dir $(wildcard examples/*/*.py))); do \
	    $(TOOLS)/bin/mypy --python-executable "$$python" $$source || exit; done

# A process for each file: the analyser carries what it knows of va_list from one to the next, and then misfires.
tidy:
	@scripts/packages.sh build lint test
	@cmake -S . -B $(BUILD)/tidy --log-level=WARNING -DCMAKE_BUILD_TYPE=Debug -DROCREADY_TESTS=ON >/dev/null
	find src tests -name '*.c' | xargs -P $(JOBS) -n 1 clang-tidy --quiet -p $(BUILD)/tidy

fuzz: $(TOOLS)/ready
	@scripts/packages.sh build fuzz
	@cmake -S . -B $(BUILD)/fuzz --log-level=WARNING -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=None \
	    -DCMAKE_C_FLAGS="-O1 -gline-tables-only" -DROCREADY_SANITIZE=ON -DROCREADY_FUZZ=ON >/dev/null
	@$(if $(filter-out probe,$(FUZZ)),cmake --build $(BUILD)/fuzz --parallel $(JOBS) \
	    --target $(addprefix fuzz_,$(filter-out probe,$(FUZZ))) -- --silent)
	@$(if $(filter probe,$(FUZZ)),$(TOOLS)/bin/pip install --quiet 'atheris==3.*')
	@PYTHONPATH=tests/e2e $(TOOLS)/bin/python -B tests/fuzz/campaign.py $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ)

format: $(TOOLS)/ready
	@scripts/packages.sh lint
	@clang-format -i $(C_FILES)
	$(TOOLS)/bin/ruff format --quiet

docs: all
	$(BUILD)/rocready explain --causes > docs/causes.md
	$(BUILD)/rocready init --schema > docs/job.schema.json

pins:
	@RENEW_PINS=1 $(MAKE) test-e2e PYTEST_FLAGS=tests/e2e/test_pins.py

bench: all $(TOOLS)/ready prefetch
	@scripts/packages.sh python data bench llvm test beds
	@scripts/fetch-specimens.sh $(PEERS)/debian $(LARGE_SPECIMENS)
	@scripts/fetch-polyaxon.sh $(PEERS)
	@scripts/fetch-peers.sh $(PEERS)
	@$(TORCH_PYTHON) && scripts/fetch-swift.sh $(PEERS) "$$python"
	@$(TORCH_PYTHON) && python3 -B scripts/bench $(BUILD)/rocready "$$python" $(BENCH)

$(TOOLS)/ready: tests/requirements.txt
	@scripts/packages.sh python
	python3 -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet -r $<
	@touch $@

clean:
	rm -rf $(BUILD)

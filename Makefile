# docs/building.md describes the targets and the variables.
BUILD ?= build
DEPS ?= .deps
JOBS ?= $(shell nproc)
PYTHON := $(DEPS)/venv/bin/python
SETUP := CC='$(CC)' DEPS='$(DEPS)' ONEDNN_PREFIX='$(ONEDNN_PREFIX)' packaging/deps.sh
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

CFLAGS ?= -O2 -g
ifdef SANITIZE
override BUILD := $(BUILD)/sanitize
CFLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

# Warnings are errors only with the compiler that CI runs, so a newer one's do not stop a build.
WERROR ?= $(filter 12,$(shell $(CC) -dumpversion))
WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror) -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla
LANGUAGE := -std=c11 -D_GNU_SOURCE $(WARNINGS)

all: $(BUILD)/opgated

# The daemon

# Empty for the system's oneDNN.
ONEDNN := $(shell $(SETUP) onednn-prefix)
ONEDNN_IN_PREFIX := $(ONEDNN)/lib/libdnnl.so -Wl,-rpath,$(ONEDNN)/lib
DAEMON_FLAGS := $(LANGUAGE) -fopenmp -Idaemon -isystem $(BUILD)/gen \
	$(if $(ONEDNN),-isystem $(ONEDNN)/include)
DAEMON_LIBS := -fopenmp $(if $(ONEDNN),$(ONEDNN_IN_PREFIX),-ldnnl) \
	-luv -lnghttp2 -lprotobuf-c -lcjson -lxxhash -lm

PROTOS := $(wildcard proto/*.proto)
GENERATED := $(PROTOS:proto/%.proto=$(BUILD)/gen/%.pb-c.c)
SOURCES := $(wildcard daemon/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED:.c=.o)

objects: $(OBJECTS)

$(BUILD)/opgated: $(BUILD)/daemon/main.o $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

# The kernels rely on the vectoriser, and on a*b+c becoming one instruction.
$(BUILD)/daemon/native/%.o: KERNEL_FLAGS := $(if $(SANITIZE),,-O3) -ffp-contract=fast \
	-fno-math-errno -fno-trapping-math

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(DAEMON_FLAGS) $(KERNEL_FLAGS) -MD -MP -c -o $@ $<

$(BUILD)/gen/%.pb-c.c: proto/%.proto | check-deps
	@mkdir -p $(@D)
	protoc -Iproto --c_out=$(@D) $<

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c
	$(CC) $(CFLAGS) -I$(BUILD)/gen -c -o $@ $<

# Dependencies. Targets that install go on in a second make, which sees what was installed.

check-deps:
	@$(SETUP) check

deps:
	@$(SETUP) install build test lint

# Tests

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS) -lcmocka

test-programs: all $(UNIT_TESTS)

test:
	@$(SETUP) install build test
	@$(MAKE) $(PARALLEL) test-programs
	@failed=0; \
	for program in $(UNIT_TESTS); do $$program || failed=1; done; \
	OPGATE_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/e2e tests/conformance || failed=1; \
	exit $$failed

test-sanitize:
	@$(MAKE) --no-print-directory test SANITIZE=1

# Lint. FILES narrows lint-format, lint-warnings and lint-tidy.

FILES ?= $(sort $(shell find $(wildcard daemon client tests) -name '*.[ch]'))
C_FILES = $(filter %.c,$(FILES))
TYPED_PYTHON = $(shell find $(wildcard .ci config packaging) -name '*.py')
LINT_FLAGS := $(DAEMON_FLAGS) -Werror
# clang reads GCC's omp.h, less the one attribute form that it does not know.
TIDY_FLAGS := $(LINT_FLAGS) -idirafter $(BUILD)/lint '-D__malloc__(...)=__malloc__'
EACH_C_FILE = printf '%s\n' $(C_FILES) | xargs -P $(JOBS) -I FILE

lint:
	@$(SETUP) install build test lint
	@$(MAKE) --no-print-directory -k lint-format lint-includes lint-scripts lint-warnings lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(FILES)

lint-includes:
	@$(PYTHON) .ci/check_includes.py daemon

lint-scripts:
	@$(PYTHON) -m ruff check --quiet
	@$(PYTHON) -m ruff format --quiet --diff
	@$(PYTHON) -m mypy --no-error-summary $(TYPED_PYTHON)
	@shellcheck --external-sources --check-sourced $(wildcard .ci/run packaging/deps.sh config/*/*.sh)

lint-warnings: | $(GENERATED)
	@$(EACH_C_FILE) $(CC) $(LINT_FLAGS) -fsyntax-only FILE

# Without carets clang does not print its count of the warnings that it hid in system headers.
lint-tidy: | $(GENERATED)
	@mkdir -p $(BUILD)/lint && ln -sf $$($(CC) -print-file-name=include/omp.h) $(BUILD)/lint
	@$(EACH_C_FILE) clang-tidy --quiet FILE -- $(TIDY_FLAGS) -fno-caret-diagnostics

clean:
	rm -rf $(BUILD)

.PHONY: all objects check-deps deps test-programs test test-sanitize clean \
	lint lint-format lint-includes lint-scripts lint-warnings lint-tidy
.SECONDARY:
.DELETE_ON_ERROR:
-include $(wildcard $(addprefix $(BUILD)/,daemon/*.d daemon/*/*.d tests/unit/*.d))

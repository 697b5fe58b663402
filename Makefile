BUILD ?= build
DEPS ?= .deps
ONEDNN := $(abspath $(DEPS)/onednn)
PYTHON := $(DEPS)/venv/bin/python

CFLAGS ?= -O2 -g
ifdef SANITIZE
BUILD := build/sanitize
CFLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
DAEMON_FLAGS := -std=c11 -D_GNU_SOURCE $(WARNINGS) -fopenmp -Idaemon -isystem $(BUILD)/gen \
	-isystem $(ONEDNN)/include
DAEMON_LIBS := -fopenmp $(ONEDNN)/lib/libdnnl.so -Wl,-rpath,$(ONEDNN)/lib \
	-luv -lnghttp2 -lprotobuf-c -lcjson -lxxhash -lm

PROTOS := $(wildcard proto/*.proto)
GENERATED := $(PROTOS:proto/%.proto=$(BUILD)/gen/%.pb-c.c)
SOURCES := $(wildcard daemon/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED:.c=.o)

all: $(BUILD)/opgated
objects: $(OBJECTS)

$(BUILD)/opgated: $(BUILD)/daemon/main.o $(OBJECTS)
	$(CC) $(CFLAGS) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(OBJECTS)
	$(CC) $(CFLAGS) -o $@ $^ $(DAEMON_LIBS) -lcmocka

# The kernels rely on the vectoriser, and on a*b+c becoming one instruction.
$(BUILD)/daemon/native/%.o: KERNEL_FLAGS := $(if $(SANITIZE),,-O3) -ffp-contract=fast -fno-math-errno -fno-trapping-math

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(DAEMON_FLAGS) $(KERNEL_FLAGS) -MD -MP -c -o $@ $<

$(BUILD)/gen/%.pb-c.c: proto/%.proto
	@mkdir -p $(@D)
	protoc -Iproto --c_out=$(@D) $<

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c
	$(CC) $(CFLAGS) -I$(BUILD)/gen -c -o $@ $<

.PHONY: all objects
.SECONDARY:
-include $(OBJECTS:.o=.d) $(BUILD)/daemon/main.d $(wildcard $(BUILD)/tests/unit/*.d)

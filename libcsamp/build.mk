PACKAGES_all += libvulkan-dev
PACKAGES_test-all += libsdl2-dev libgl-dev libegl-dev libx11-dev libgl1-mesa-dri libglx-mesa0 \
    libegl-mesa0 mesa-vulkan-drivers vulkan-tools xvfb chocolate-doom freedoom clang-22 \
    libjemalloc2 libtcmalloc-minimal4 heaptrack zstd sqlite3 musl-tools
PACKAGES_bench += uftrace
TIDY_CFLAGS += -Ilibcsamp $(call pkg_cflags,sdl2)

LIBCSAMP := $(BUILD)/lib/libcsamp.so.0
FRAME_HOOK := $(BUILD)/lib/csamp/libcsamp-frames.so
HEAP_HOOK := $(BUILD)/lib/csamp/libcsamp-heap.so
VULKAN_LAYER_DIRECTORY := share/csamp/vulkan/implicit_layer.d
VULKAN_LAYER := $(BUILD)/$(VULKAN_LAYER_DIRECTORY)/csamp.json

all: $(BUILD)/lib/libcsamp.so $(BUILD)/include/csamp.h $(BUILD)/lib/pkgconfig/csamp.pc \
    $(FRAME_HOOK) $(HEAP_HOOK) $(VULKAN_LAYER)

# The library and the hook run inside the target, which has no sanitizer runtime and whose
# instrumentation calls them. The hook's dlsym requires a tail call regardless of CFLAGS.
EMBEDDED_CFLAGS = $(PROJECT_CFLAGS) $(filter-out -fsanitize% -finstrument% -pg --coverage,$(CFLAGS)) \
    -O2 -foptimize-sibling-calls -fPIC -fvisibility=hidden
embedded_objects = $(patsubst %.c,$(BUILD)/obj/%.pic.o,$(call sources,libcsamp/$(1)))
link_embedded = $(call print_step,LD) mkdir -p $(@D) && $(CC) $(EMBEDDED_CFLAGS) \
    $(filter-out -fsanitize% -static% -pie -Wl$(comma)-Bsymbolic,$(LDFLAGS)) -shared \
    -Wl,-z,defs,-z,nodelete,-z,now -o $@ $^
comma := ,

$(BUILD)/obj/%.pic.o: %.c
	$(call print_step,CC) mkdir -p $(@D) && $(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(EMBEDDED_CFLAGS) \
	    -MMD -MP -c -o $@ $<

LIBCSAMP_OBJECTS = $(call embedded_objects,library) $(BUILD)/obj/common/protocol/control.pic.o

$(LIBCSAMP): $(LIBCSAMP_OBJECTS)
	$(link_embedded) -Wl,-soname,$(@F)

# A container such as Steam's may expose only the preloaded file, and a missing dependency of that
# file is fatal. So the hook contains the library. It also has the library's soname, so that a game
# linked to libcsamp uses this copy and loads no second one.
$(FRAME_HOOK): $(call embedded_objects,frame_hook) $(LIBCSAMP_OBJECTS)
	$(link_embedded) -Wl,-soname,$(notdir $(LIBCSAMP)) -ldl

# The hook's samples are unwound through its own frames, and exceptions pass through them.
$(HEAP_HOOK): EMBEDDED_CFLAGS += -fasynchronous-unwind-tables -fno-builtin -fno-lto
$(HEAP_HOOK): $(call embedded_objects,heap_hook)
	$(link_embedded) -ldl

$(BUILD)/lib/libcsamp.so: $(LIBCSAMP)
	$(call print_step,LN) ln -sf $(<F) $@

$(BUILD)/include/csamp.h: libcsamp/csamp.h
	$(call print_step,CP) install -D -m 644 $< $@

$(VULKAN_LAYER): libcsamp/frame_hook/vulkan_layer.json
	$(call print_step,CP) install -D -m 644 $< $@

$(BUILD)/lib/pkgconfig/csamp.pc: libcsamp/csamp.pc.in common/base/version.h
	$(call print_step,GEN) mkdir -p $(@D) && \
	    sed "s/@VERSION@/$$(sed -n 's/.*VERSION "\(.*\)"/\1/p' common/base/version.h)/" $< >$@

.PHONY: install-library
install: install-library
install-library: all
	$(call install_files,644,include,$(BUILD)/include/csamp.h)
	$(call install_files,644,lib,$(LIBCSAMP))
	ln -sf $(notdir $(LIBCSAMP)) $(INSTALL_ROOT)/lib/libcsamp.so
	$(call install_files,644,lib/pkgconfig,$(BUILD)/lib/pkgconfig/csamp.pc)
	$(call install_files,644,lib/csamp,$(FRAME_HOOK) $(HEAP_HOOK))
	$(call install_files,644,$(VULKAN_LAYER_DIRECTORY),$(VULKAN_LAYER))

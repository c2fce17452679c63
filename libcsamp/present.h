/* The interface through which the frame hook and the Vulkan layer report frames to libcsamp. */
#ifndef CSAMP_LIBCSAMP_PRESENT_H
#define CSAMP_LIBCSAMP_PRESENT_H

#define EXPORTED [[gnu::visibility("default")]]

/* Call these before and after a call that presents a frame. Only the outermost pair counts. */
EXPORTED void csamp_present_begin_(bool is_vulkan);
EXPORTED void csamp_present_end_(bool is_vulkan);

#endif

/* The jitdump format, in which a runtime logs its generated code: a header and then records, in the
 * machine's byte order. Linux specifies it in tools/perf/Documentation/jitdump-specification.txt.
 */
#ifndef CSAMP_COMMON_PROTOCOL_JITDUMP_H
#define CSAMP_COMMON_PROTOCOL_JITDUMP_H

#include <stdint.h>

constexpr uint32_t JITDUMP_MAGIC = 0x4a695444;
constexpr uint64_t JITDUMP_USES_CYCLE_COUNTER = 1; /* a flag: times are not CLOCK_MONOTONIC */

struct jitdump_header {
    uint32_t magic, version, header_bytes, elf_machine, padding, pid;
    uint64_t time_ns, flags;
};

enum jitdump_record_kind : uint32_t { JITDUMP_LOAD, JITDUMP_MOVE, JITDUMP_LINES };

/* The start of every record. */
struct jitdump_prefix {
    enum jitdump_record_kind kind;
    uint32_t record_bytes;
    uint64_t time_ns;
};

/* A NUL-terminated name and the code follow. */
struct jitdump_load {
    uint32_t pid, tid;
    uint64_t mapped_addr, code_addr, code_bytes, code_index;
};

struct jitdump_move {
    uint32_t pid, tid;
    uint64_t mapped_addr, old_addr, code_addr, code_bytes, code_index;
};

/* It precedes the load record of its code. `line_count` jitdump_line entries follow. */
struct jitdump_lines {
    uint64_t code_addr, line_count;
};

/* A NUL-terminated file name follows. */
struct jitdump_line {
    uint64_t code_addr;
    uint32_t line, discriminator;
};

#endif

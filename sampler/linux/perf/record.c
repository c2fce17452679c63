#include "sampler/linux/perf/record.h"

#include "common/base/byte_reader.h"
#include "sampler/linux/arch/arch.h"
#include "sampler/linux/arch/perf_registers.h"

#define WORD sizeof(uint64_t)
#define RECORD_FIELDS_BYTES (3 * WORD)
#define REGISTER_COUNT ((size_t)__builtin_popcountll(arch_perf_register_mask))

size_t perf_record_get_used_size(struct perf_event_header header, uint64_t last_word)
{
    size_t stack_offset = sizeof header + RECORD_FIELDS_BYTES + (REGISTER_COUNT + 2) * WORD;
    bool has_stack = header.type == PERF_RECORD_SAMPLE && header.size > stack_offset;
    return has_stack ? MIN(stack_offset + last_word, header.size - WORD) : header.size;
}

/* The kernel writes in native byte order, and every supported CPU is little-endian. */
static pid_t read_id(struct byte_reader *reader)
{
    return (pid_t)reader_read_uint(reader, sizeof(pid_t));
}

static void read_task_ids(struct byte_reader *reader, struct perf_record *record)
{
    record->pid = read_id(reader);
    record->tid = read_id(reader);
}

static void read_common_fields(struct byte_reader *reader, struct perf_record *record)
{
    read_task_ids(reader, record);
    record->time_ns = reader_read_uint(reader, WORD);
    record->event_id = reader_read_uint(reader, WORD);
}

static void read_sample(struct byte_reader *reader, struct perf_record *record)
{
    read_common_fields(reader, record);
    uint64_t abi = reader_read_uint(reader, WORD), values[64];
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        values[i] = reader_read_uint(reader, WORD);
    struct unwind_registers *registers = &record->sample.registers;
    record->sample.has_registers =
        arch_convert_perf_registers(values, abi == PERF_SAMPLE_REGS_ABI_32, registers);
    /* The size of the stack copy, which is absent under --flat. */
    reader_read_bytes(reader, MIN(WORD, reader_get_remaining(reader)));
    record->sample.stack = (struct memory_window){arch_get_stack_pointer(registers),
                                                  reader_get_remaining(reader), reader->next};
}

static void read_mapping(struct byte_reader *reader, struct perf_record *record)
{
    struct mapping *mapping = &record->mapping;
    mapping->executable = true;
    mapping->start = reader_read_uint(reader, WORD);
    mapping->end = mapping->start + reader_read_uint(reader, WORD);
    mapping->file_offset = reader_read_uint(reader, WORD);
    reader_read_bytes(reader, WORD); /* the device */
    mapping->inode = reader_read_uint(reader, WORD);
    reader_read_bytes(reader, 2 * WORD); /* the inode's generation, the protection and the flags */
    char *path = (char *)reader->next;
    mapping->path = reader_read_string(reader);
    mapping->deleted = !reader->failed && strip_deleted_suffix(path);
}

static bool read_body(struct byte_reader *reader, struct perf_event_header header,
                      struct perf_record *record)
{
    if (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT) {
        record->kind = header.type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
        record->pid = read_id(reader);
        record->parent.pid = read_id(reader);
        record->tid = read_id(reader);
        record->parent.tid = read_id(reader);
        return true;
    }
    if (header.type == PERF_RECORD_LOST) {
        record->kind = RECORD_LOST;
        reader_read_bytes(reader, WORD);
        record->lost_count = reader_read_uint(reader, WORD);
        return true;
    }
    read_task_ids(reader, record);
    switch (header.type) {
    case PERF_RECORD_MMAP2:
        record->kind = RECORD_MAPPING;
        read_mapping(reader, record);
        return true;
    case PERF_RECORD_COMM:
        record->kind = header.misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_NAME;
        record->name = reader_read_string(reader);
        return true;
    default:
        return false;
    }
}

bool perf_record_decode(struct perf_record *record)
{
    struct perf_event_header header;
    if (record->size < sizeof header + RECORD_FIELDS_BYTES)
        return false;
    memcpy(&header, record->bytes, sizeof header);
    struct byte_reader body =
        reader_from_bytes(record->bytes + sizeof header, record->size - sizeof header);
    if (header.type == PERF_RECORD_SAMPLE) {
        record->kind = RECORD_SAMPLE;
        record->sample.in_kernel =
            (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
        read_sample(&body, record);
        return !body.failed;
    }
    body.end -= RECORD_FIELDS_BYTES;
    struct byte_reader trailer = reader_from_bytes(body.end, RECORD_FIELDS_BYTES);
    read_common_fields(&trailer, record);
    return read_body(&body, header, record) && !body.failed;
}

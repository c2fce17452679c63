#include "sampler/script/lua/luajit_trace.h"

#include "common/base/search.h"
#include "sampler/script/lua/luajit_object.h"

constexpr uint64_t MAX_TRACE_BYTES = 65536; /* a snapshot's code_offset has 16 bits */
/* A side trace rearranges its parent's registers before it stores its number. */
constexpr uint64_t MAX_TRACE_HEAD_BYTES = 128;
constexpr uint64_t SEARCH_CHUNK_BYTES = 512;
/* mov dword [r14 + disp32], imm32 */
static const uint8_t store_opcode[] = {0x41, 0xc7, 0x86};
constexpr size_t STORE_BYTES = sizeof store_opcode + 8;

/* Reads the trace whose number `store` writes to the global state. */
static bool read_stored_trace(const struct script_walk *walk, uint64_t global_addr,
                              const uint8_t *store, struct luajit_trace *trace)
{
    const struct luajit_interpreter *interpreter = get_luajit(walk);
    struct byte_reader operands = reader_from_bytes(store + sizeof store_opcode, 8);
    uint64_t offset = interpreter->dispatch_offset + (uint64_t)reader_read_int(&operands, 4);
    uint64_t number = reader_read_uint(&operands, 4);
    if (offset >= interpreter->current_thread_offset || !number || number > UINT16_MAX)
        return false;
    uint64_t traces_addr = read_word(walk->memory, global_addr + interpreter->traces_offset);
    return luajit_read_object(walk->memory, read_word(walk->memory, traces_addr + 8 * number),
                              LUAJIT_TRACE, trace, sizeof *trace);
}

/* Each trace begins by storing its number as the VM's state. The collector overwrites that state,
 * so the number is taken from the nearest such instruction. */
static bool find_trace(const struct script_walk *walk, uint64_t global_addr, uint64_t code_addr,
                       struct luajit_trace *trace)
{
    uint8_t code[SEARCH_CHUNK_BYTES + STORE_BYTES];
    uint64_t end = code_addr + MAX_TRACE_HEAD_BYTES;
    /* The first chunk may end at unmapped memory. */
    if (!memory_cache_read_once(walk->memory, end + STORE_BYTES, code, 1))
        end = (code_addr | (PAGE_BYTES - 1)) - STORE_BYTES;
    while (end + MAX_TRACE_BYTES > code_addr) {
        size_t size = (end - 1) % SEARCH_CHUNK_BYTES + 1;
        end -= size;
        if (!memory_cache_read(walk->memory, end, code, size + STORE_BYTES))
            return false;
        for (size_t i = size; i--;) {
            if (memcmp(code + i, store_opcode, sizeof store_opcode) != 0 ||
                !read_stored_trace(walk, global_addr, code + i, trace))
                continue;
            if (code_addr >= trace->code_addr)
                return code_addr - trace->code_addr < trace->code_size;
        }
    }
    return false;
}

static struct luajit_snapshot read_snapshot(struct memory_cache *memory,
                                            const struct luajit_trace *trace, size_t index)
{
    struct luajit_snapshot snapshot;
    return memory_cache_read(memory, trace->snapshots_addr + index * sizeof snapshot, &snapshot,
                             sizeof snapshot)
               ? snapshot
               : (struct luajit_snapshot){.code_offset = UINT16_MAX};
}

bool luajit_apply_snapshot(const struct script_walk *walk, uint64_t global_addr, uint64_t code_addr,
                           struct stack_view *view, struct frame_position *position)
{
    struct memory_cache *memory = walk->memory;
    struct luajit_trace trace;
    /* Before March 2021, snapshots had other fields in place of code_offset. */
    if (code_addr < MAX_TRACE_BYTES || !find_trace(walk, global_addr, code_addr, &trace) ||
        read_snapshot(memory, &trace, 0).code_offset)
        return false;
    size_t count = find_partition_point(i, trace.snapshot_count,
                                        read_snapshot(memory, &trace, i).code_offset <=
                                            code_addr - trace.code_addr);
    if (!count)
        return false;
    struct luajit_snapshot snapshot = read_snapshot(memory, &trace, count - 1);
    uint64_t pc_and_base;
    if (!memory_cache_read(memory, trace.entries_addr + UINT64_C(4) * snapshot.first_entry,
                           view->entries, (size_t)4 * snapshot.entry_count + sizeof pc_and_base))
        return false;
    memcpy(&pc_and_base, view->entries + snapshot.entry_count, sizeof pc_and_base);
    view->first_slot_addr = position->base_addr - 16;
    view->ir_addr = trace.ir_addr;
    view->entry_count = snapshot.entry_count;
    position->base_addr += 8 * (pc_and_base & 0xff);
    position->pc = (pc_and_base >> 8) + 4;
    return true;
}

uint64_t stack_view_read_slot(const struct stack_view *view, uint64_t slot_addr)
{
    uint64_t slot = (slot_addr - view->first_slot_addr) / 8;
    /* Slot 1 is the link of the trace's own frame, and its entry only marks a tail call. */
    for (size_t i = 0; slot != 1 && slot <= UINT8_MAX && i < view->entry_count; i++) {
        if (view->entries[i] >> 24 != slot)
            continue;
        /* A 64-bit constant follows its IR instruction. */
        uint64_t reference = view->entries[i] & 0xffff;
        return reference < LUAJIT_FIRST_VARIABLE_IR
                   ? read_word(view->memory, view->ir_addr + 8 * (reference + 1))
                   : 0;
    }
    return read_word(view->memory, slot_addr);
}

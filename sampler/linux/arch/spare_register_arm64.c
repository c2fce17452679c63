#include "sampler/linux/arch/arm64.h"

constexpr size_t MAX_VISITED = 256;

/* The bit positions at which an instruction may encode a register. */
enum field : uint8_t { AT_0 = 1, AT_5 = 2, AT_10 = 4, AT_16 = 8 };

enum flow : uint8_t { FLOW_NEXT, FLOW_BRANCH, FLOW_CONDITIONAL, FLOW_CLOBBER, FLOW_UNKNOWN };

static const struct encoding {
    uint32_t mask, bits;
    enum flow flow;
    unsigned fields;
    unsigned offset_shift, offset_width;
} encodings[] = {
    {0xfffffc1f, 0xd65f0000, FLOW_CLOBBER, AT_5, 0, 0},      /* ret */
    {0xfffffbff, 0xd65f0bff, FLOW_CLOBBER, 0, 0, 0},         /* retaa, retab */
    {0xfffffc1f, 0xd63f0000, FLOW_CLOBBER, AT_5, 0, 0},      /* blr */
    {0xfc000000, 0x94000000, FLOW_CLOBBER, 0, 0, 0},         /* bl */
    {0xffc003ff, 0xf9400211, FLOW_CLOBBER, 0, 0, 0},         /* ldr x17, [x16], in a PLT */
    {0xfc000000, 0x14000000, FLOW_BRANCH, 0, 0, 26},         /* b */
    {0xff000000, 0x54000000, FLOW_CONDITIONAL, 0, 5, 19},    /* b.cond */
    {0x7e000000, 0x34000000, FLOW_CONDITIONAL, AT_0, 5, 19}, /* cbz, cbnz */
    {0x7e000000, 0x36000000, FLOW_CONDITIONAL, AT_0, 5, 14}, /* tbz, tbnz */
    {0xffffff1f, 0xd503211f, FLOW_UNKNOWN, 0, 0, 0},         /* pacia1716 and similar */
    {0xffe0001f, 0xd4000001, FLOW_NEXT, 0, 0, 0},            /* svc */
    {0xffc00000, 0xd5000000, FLOW_NEXT, AT_0, 0, 0},         /* hints, barriers, system registers */
    {0x1c000000, 0x14000000, FLOW_UNKNOWN, 0, 0, 0},         /* any other branch or trap */
    {0x1f000000, 0x10000000, FLOW_NEXT, AT_0, 0, 0},         /* adr, adrp */
    {0x1f800000, 0x12800000, FLOW_NEXT, AT_0, 0, 0},         /* movz, movn, movk */
    {0x1f000000, 0x11000000, FLOW_NEXT, AT_0 | AT_5, 0, 0},  /* add, sub with an immediate */
    {0x1f800000, 0x12000000, FLOW_NEXT, AT_0 | AT_5, 0, 0},  /* and, orr, eor with an immediate */
    {0x3b000000, 0x39000000, FLOW_NEXT, AT_0 | AT_5, 0, 0},  /* ldr, str at an offset */
    {0x3a000000, 0x28000000, FLOW_NEXT, AT_0 | AT_5 | AT_10, 0, 0}, /* ldp, stp */
    {0x3fa07c1f, 0x08207c10, FLOW_UNKNOWN, 0, 0, 0},                /* casp of x16 and x17 */
    {0x3fbf7c00, 0x08307c00, FLOW_UNKNOWN, 0, 0, 0},
    {0, 0, FLOW_NEXT, AT_0 | AT_5 | AT_10 | AT_16, 0, 0},
};

static bool may_use_spare_register(uint32_t word, unsigned fields)
{
    static const unsigned shifts[] = {0, 5, 10, 16};
    for (size_t i = 0; i < COUNT_OF(shifts); i++)
        if (fields >> i & 1 && (word >> shifts[i] & 31) == SPARE_REGISTER)
            return true;
    return false;
}

static int64_t decode_branch_offset(uint32_t word, const struct encoding *encoding)
{
    uint32_t top_aligned = word << (32 - encoding->offset_shift - encoding->offset_width);
    return (int32_t)top_aligned >> (32 - encoding->offset_width);
}

bool arm64_is_spare_register_dead(uint64_t runtime_addr, instruction_reader *read, void *context)
{
    uint64_t visited[MAX_VISITED] = {runtime_addr};
    size_t visited_count = 1;
    for (size_t i = 0; i < visited_count; i++) {
        uint64_t pc = visited[i], next[2];
        size_t next_count = 0;
        uint32_t word;
        if (!read(context, pc, &word))
            return false;
        const struct encoding *encoding = encodings;
        while ((word & encoding->mask) != encoding->bits)
            encoding++;
        if (encoding->flow == FLOW_UNKNOWN || may_use_spare_register(word, encoding->fields))
            return false;
        if (encoding->flow == FLOW_NEXT || encoding->flow == FLOW_CONDITIONAL)
            next[next_count++] = pc + INSTRUCTION_BYTES;
        if (encoding->flow == FLOW_BRANCH || encoding->flow == FLOW_CONDITIONAL)
            next[next_count++] = pc + decode_branch_offset(word, encoding) * INSTRUCTION_BYTES;
        while (next_count--) {
            size_t known = 0;
            while (known < visited_count && visited[known] != next[next_count])
                known++;
            if (known == MAX_VISITED)
                return false;
            visited[known] = next[next_count];
            visited_count += known == visited_count;
        }
    }
    return true;
}

/* Decodes one instruction: x86 with Zydis, in Intel syntax, and ARM64 with Capstone. Each library
 * is loaded on first use, so that other views do not pay for it. */
#ifndef CSAMP_REPORT_DISASSEMBLY_DECODER_H
#define CSAMP_REPORT_DISASSEMBLY_DECODER_H

#include "report/disassembly/annotation.h"
#include "symbolize/core/symbol_resolver.h"

constexpr size_t MAX_INSTRUCTION_TEXT_BYTES = 256;

[[nodiscard]] bool decoder_load(enum instruction_set instruction_set, struct error *error);

/* Decodes the instruction at `instruction->address`, and sets its size, flow and target. `size`,
 * the length of `bytes`, must be at least 1. Invalid bytes are decoded as a data directive.
 * decoder_load must have succeeded for `instruction_set`. */
void decode_instruction(enum instruction_set instruction_set, const uint8_t *bytes, size_t size,
                        struct instruction *instruction, char text[MAX_INSTRUCTION_TEXT_BYTES]);

#endif

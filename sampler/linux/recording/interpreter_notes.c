#include "sampler/linux/recording/interpreter_notes.h"

#include "sampler/script/runtime.h"

/* Returns the note, which the caller frees, or nullptr if there is none. */
static char *format_note(const struct binary *binary)
{
    const char *reason = binary->interpreter->unsupported_reason;
    if (!reason && binary->has_perf_samples)
        reason = "script frames need the default engine (ptrace), and it was sampled through "
                 "perf_event";
    return reason ? string_format("only native frames are recorded for %s in %s: %s",
                                  binary->interpreter->name, binary->recorded.path, reason)
                  : nullptr;
}

void add_interpreter_notes(struct binary_cache *binaries, struct profile_builder *builder)
{
    LOCK_SCOPE(&binaries->lock);
    array_for_each(entry, &binaries->all) {
        struct binary *binary = *entry;
        if (!binary->interpreter || binary->recorded.epoch != builder->epoch ||
            binary->interpreter_note_epoch == builder->epoch)
            continue;
        AUTO_FREE char *text = format_note(binary);
        if (!text)
            continue;
        if (!binary->interpreter_note_epoch)
            log_message("%s", text);
        binary->interpreter_note_epoch = builder->epoch;
        builder_add_note(builder, text);
    }
}

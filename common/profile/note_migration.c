#include "common/profile/note_migration.h"

/* These strings match existing files. Do not change them when the recorder's messages change. */
static const char legacy_separator[] = ": ";
static const char legacy_call_limit_text[] = "--calls lists only the first";

static void migrate_note(struct profile *profile, struct note *note)
{
    const char *text = profile_get_string(profile, note->text);
    const char *separator = strstr(text, legacy_separator);
    note->kind = NOTE_RECORDING;
    if (!separator)
        return;
    /* The prefix contains the process name, in a position that varies with the message. */
    AUTO_FREE char *prefix = string_format("%.*s", (int)(separator - text), text);
    note->kind = strstr(separator, legacy_call_limit_text) ? NOTE_CALL_LIMIT : NOTE_PROCESS;
    note->subject = profile_add_string(profile, prefix);
    note->reason = profile_add_string(profile, separator + strlen(legacy_separator));
}

void profile_migrate_notes(struct profile *profile)
{
    array_for_each(note, &profile->notes)
        if (note->kind == NOTE_UNCLASSIFIED)
            migrate_note(profile, note);
}

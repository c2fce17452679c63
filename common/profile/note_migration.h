/* Upgrades the notes of files that predate the kind, subject and reason columns of NOTE. */
#ifndef CSAMP_COMMON_PROFILE_NOTE_MIGRATION_H
#define CSAMP_COMMON_PROFILE_NOTE_MIGRATION_H

#include "common/profile/profile.h"

/* Derives the missing columns of each NOTE_UNCLASSIFIED note in `profile` from its text. */
void profile_migrate_notes(struct profile *profile);

#endif

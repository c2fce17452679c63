#include "common/protocol/push_settings.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool push_state_read(int fd, struct push_state *state, struct error *error)
{
    *state = (struct push_state){};
    return pread(fd, state, sizeof *state, 0) >= 0 ||
           fail(error, "cannot read the push state from descriptor %d: %s", fd, strerror(errno));
}

bool push_state_write(int fd, const struct push_state *state, struct error *error)
{
    return pwrite(fd, state, sizeof *state, 0) == sizeof *state ||
           fail(error, "cannot write the push state to descriptor %d: %s", fd, strerror(errno));
}

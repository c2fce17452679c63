/* control_client PATH...: sends its own recorder a dump command for each PATH and then a quit
 * command, and prints the result of each. */
#include "common/protocol/control.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    for (int i = 1; i <= argc; i++)
        puts(control_send_to_own_recorder(i < argc ? COMMAND_DUMP : COMMAND_QUIT, argv[i])
                 ? "done"
                 : "refused");
}

/* paced INTERVAL: 200 frames that sleep for 2 ms. Unless INTERVAL is 0, one frame in INTERVAL
 * sleeps for 30 ms more, which adds no CPU time. */
#include "busy.h"

#include <csamp.h>
#include <stdlib.h>

enum { FRAME_COUNT = 200 };

int main(int argc, char **argv)
{
    long interval = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    for (int frame = 1; frame <= FRAME_COUNT; frame++) {
        sleep_ms(interval && frame % interval == 0 ? 32 : 2);
        CSAMP_FRAME();
    }
    return 0;
}

/* 250 frames over some seconds, each with one zone that holds three calls of another. */
#include <csamp.h>
#include <unistd.h>

int main(void)
{
    for (int frame = 0; frame < 250; frame++) {
        CSAMP_ZONE("update");
        for (int step = 0; step < 3; step++) {
            CSAMP_ZONE("physics");
            usleep(3000);
        }
        CSAMP_FRAME();
    }
    return 0;
}

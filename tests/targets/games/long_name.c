/* A zone whose name does not fit beside every column of --zones. */
#include <csamp.h>

int main(void)
{
    CSAMP_ZONE("rebuild_the_navigation_mesh");
    return 0;
}

/* Calls SDL_RenderPresent 25 times, each in a zone if USE_ZONES is defined. With -DAS_LIBRARY, it
 * is a mock of SDL instead. */
#ifdef USE_ZONES
#include <csamp.h>
#endif
#include <unistd.h>

void SDL_RenderPresent(void *renderer);

#ifdef AS_LIBRARY
void SDL_RenderPresent(void *)
{
    usleep(1000);
}
#else
int main(void)
{
    for (int frame = 0; frame < 25; frame++) {
#ifdef USE_ZONES
        CSAMP_ZONE("render");
#endif
        SDL_RenderPresent(nullptr);
    }
}
#endif

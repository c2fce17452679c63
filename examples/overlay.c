/* Bouncing balls, with csamp's statistics drawn over them.
 *
 *     cc -O2 -g overlay.c $(pkg-config --cflags --libs csamp sdl2) -lSDL2_test -o overlay
 *
 * The arrow keys move through the zones, Tab switches between total and self time, and Space causes
 * a slow frame. Given a number, it runs that many frames and prints the statistics. */
#include <SDL.h>
#include <SDL_test_font.h>
#include <csamp.h>
#include <stdbool.h>
#include <stdio.h>

enum { WIDTH = 640, HEIGHT = 480, BALLS = 1000, SIZE = 4, FRAME_MS = 16 };

static struct ball {
    SDL_FPoint position, speed;
} balls[BALLS];

static void move_balls(void)
{
    CSAMP_ZONE("move");
    for (struct ball *ball = balls; ball < balls + BALLS; ball++) {
        ball->position.x += ball->speed.x;
        ball->position.y += ball->speed.y;
        if (ball->position.x < 0 || ball->position.x > WIDTH)
            ball->speed.x = SDL_copysignf(ball->speed.x, WIDTH - 2 * ball->position.x);
        if (ball->position.y < 0 || ball->position.y > HEIGHT)
            ball->speed.y = SDL_copysignf(ball->speed.y, HEIGHT - 2 * ball->position.y);
    }
}

static void collide_balls(void)
{
    CSAMP_ZONE("collide");
    for (struct ball *a = balls; a < balls + BALLS; a++) {
        for (struct ball *b = balls; b < a; b++) {
            float x = a->position.x - b->position.x, y = a->position.y - b->position.y;
            if (x * x + y * y < SIZE * SIZE) {
                SDL_FPoint speed = a->speed;
                a->speed = b->speed;
                b->speed = speed;
            }
        }
    }
}

static void run_simulation(int steps)
{
    CSAMP_ZONE("simulate");
    while (steps--) {
        move_balls();
        collide_balls();
    }
}

static void draw_statistics(SDL_Renderer *renderer)
{
    CSAMP_ZONE("statistics");
    char text[4096];
    int rows = csamp_stats_text(text, sizeof text);
    SDL_SetRenderDrawColor(renderer, 255, 255, 255, 255);
    char *row = text;
    for (int i = 0; i < rows; i++) {
        char *end = SDL_strchr(row, '\n');
        *end = '\0';
        SDLTest_DrawString(renderer, 8, 8 + 12 * i, row);
        row = end + 1;
    }
}

static void draw_frame(SDL_Renderer *renderer)
{
    CSAMP_ZONE("draw");
    SDL_SetRenderDrawColor(renderer, 0, 0, 0, 255);
    SDL_RenderClear(renderer);
    SDL_SetRenderDrawColor(renderer, 40, 90, 160, 255);
    for (const struct ball *ball = balls; ball < balls + BALLS; ball++)
        SDL_RenderFillRectF(renderer, &(SDL_FRect){ball->position.x, ball->position.y, SIZE, SIZE});
    draw_statistics(renderer);
    CSAMP_ZONE_BEGIN("present");
    SDL_RenderPresent(renderer);
    CSAMP_ZONE_END();
}

static void handle_key(SDL_Keycode key)
{
    static bool shows_self_time;
    if (key == SDLK_UP || key == SDLK_DOWN)
        csamp_stats_move(key == SDLK_UP ? CSAMP_UP : CSAMP_DOWN);
    else if (key == SDLK_RIGHT || key == SDLK_LEFT)
        csamp_stats_move(key == SDLK_RIGHT ? CSAMP_IN : CSAMP_OUT);
    else if (key == SDLK_SPACE)
        run_simulation(200);
    shows_self_time ^= key == SDLK_TAB;
    csamp_stats_show(shows_self_time ? CSAMP_SELF_TIME : CSAMP_TOTAL_TIME);
}

int main(int argc, char **argv)
{
    SDL_Window *window;
    SDL_Renderer *renderer;
    if (SDL_Init(SDL_INIT_VIDEO) != 0 ||
        SDL_CreateWindowAndRenderer(WIDTH, HEIGHT, 0, &window, &renderer) != 0) {
        fprintf(stderr, "overlay: %s\n", SDL_GetError());
        return 1;
    }
    for (int i = 0; i < BALLS; i++)
        balls[i] = (struct ball){{i * 37 % WIDTH, i * 91 % HEIGHT}, {i % 5 - 2, i % 7 - 3}};

    csamp_stats_enable(1);
    long frames = argc > 1 ? SDL_strtol(argv[1], NULL, 10) : -1;
    for (long frame = 0; frame != frames; frame++) {
        Uint32 start_ms = SDL_GetTicks();
        for (SDL_Event event; SDL_PollEvent(&event);) {
            if (event.type == SDL_KEYDOWN)
                handle_key(event.key.keysym.sym);
            if (event.type == SDL_QUIT)
                frames = frame + 1;
        }
        run_simulation(1);
        draw_frame(renderer);
        Uint32 spent_ms = SDL_GetTicks() - start_ms;
        SDL_Delay(spent_ms < FRAME_MS ? FRAME_MS - spent_ms : 0);
        CSAMP_FRAME();
    }

    char text[4096];
    csamp_stats_text(text, sizeof text);
    fputs(text, stdout);
    SDL_Quit();
    return 0;
}

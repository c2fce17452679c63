/* A toy simulation that runs for about a second, for `make demo`. It does not use libcsamp. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int PARTICLES = 600;
constexpr int FRAMES = 900;

static struct particle {
    double x, y, speed_x, speed_y;
} particles[PARTICLES];

[[gnu::noinline]] static void apply_gravity(void)
{
    for (struct particle *a = particles; a < particles + PARTICLES; a++)
        for (const struct particle *b = particles; b < particles + PARTICLES; b += 2) {
            double dx = b->x - a->x, dy = b->y - a->y;
            double force = 1e-3 / (1 + sqrt(dx * dx + dy * dy));
            a->speed_x += dx * force;
            a->speed_y += dy * force;
        }
}

[[gnu::noinline]] static long count_collisions(void)
{
    long collisions = 0;
    for (int a = 0; a < PARTICLES; a++)
        for (int b = 0; b < a; b++)
            collisions += fabs(particles[a].x - particles[b].x) < 1 &&
                          fabs(particles[a].y - particles[b].y) < 1;
    return collisions;
}

[[gnu::noinline]] static void move_particles(void)
{
    for (struct particle *particle = particles; particle < particles + PARTICLES; particle++) {
        particle->x += particle->speed_x + sin(particle->y);
        particle->y += particle->speed_y + cos(particle->x);
    }
}

static int compare_by_depth(const void *left, const void *right)
{
    const struct particle *a = left, *b = right;
    return (a->y > b->y) - (a->y < b->y);
}

int main(void)
{
    long collisions = 0;
    for (int i = 0; i < PARTICLES; i++)
        particles[i] = (struct particle){.x = 200 * sin(i), .y = 200 * cos(i * 1.7)};
    for (int frame = 0; frame < FRAMES; frame++) {
        apply_gravity();
        collisions += count_collisions();
        move_particles();
        qsort(particles, PARTICLES, sizeof *particles, compare_by_depth);
    }
    printf("%ld collisions in %d frames\n", collisions, FRAMES);
}

/* churn SECONDS LIBRARY: repeatedly starts a thread that loads, runs and unloads a new copy of
 * LIBRARY in the working directory. Uses about 10% of a CPU. Each copy gets a unique build ID, so
 * LIBRARY's build ID must be the bytes of OLD_BUILD_ID. */
#include "../ticker/target.h"

#include <dlfcn.h>
#include <fcntl.h>

#define OLD_BUILD_ID "to be replaced"

static void *use_library(void *path)
{
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    void (*work)(int64_t) = dlsym(library, "plugin_work");
    CHECK(work);
    work(5 * steps_per_ms);
    CHECK(dlclose(library) == 0);
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    wait_for_start(argc, argv);
    static char image[1 << 20];
    ssize_t size = read(open(argv[2], O_RDONLY), image, sizeof image);
    CHECK(size > 0);
    char *build_id = memmem(image, (size_t)size, OLD_BUILD_ID, strlen(OLD_BUILD_ID));
    CHECK(build_id);
    int rounds = 0;
    for (; should_continue(); rounds++) {
        char path[32];
        snprintf(path, sizeof path, "./copy%d.so", rounds);
        int copy = open(path, O_WRONLY | O_CREAT | O_EXCL, 0755);
        memcpy(build_id, &rounds, sizeof rounds);
        CHECK(write(copy, image, (size_t)size) == size && close(copy) == 0);
        join_thread(start_thread(use_library, path));
        CHECK(unlink(path) == 0);
        sleep_ns(45 * MS);
    }
    print_metric("rounds", rounds);
}

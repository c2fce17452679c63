/* library_loader LIBRARY STORAGE COUNT MAPPINGS: creates MAPPINGS mappings, loads COUNT copies of
 * LIBRARY from files that cannot be opened, and calls each. Then it calls run_work of the last one.
 * STORAGE is "memfd", "unlinked", or "file" for copies that can be opened. */
#include "tests/targets/ticker/target.h"

#include <dlfcn.h>
#include <sys/sendfile.h>

static void *load_copy(const char *library, const char *storage, int index)
{
    char path[64];
    snprintf(path, sizeof path, "./copy-%d.so", index);
    int input = open(library, O_RDONLY);
    int fd = strcmp(storage, "memfd") == 0 ? memfd_create("copy", 0)
                                           : open(path, O_CREAT | O_RDWR | O_TRUNC, 0755);
    CHECK(sendfile(fd, input, NULL, 1 << 30) > 0);
    if (strcmp(storage, "file") != 0) {
        unlink(path);
        /* dlopen reuses a library of the same path, so spell the index in the separators. */
        char *end = stpcpy(path, "/proc/self/fd/");
        for (int bits = index; bits; bits >>= 1)
            end = stpcpy(end, bits & 1 ? "./" : "/");
        sprintf(end, "%d", fd);
    }
    void *handle = dlopen(path, RTLD_NOW);
    CHECK(handle && close(fd) == 0 && close(input) == 0);
    return handle;
}

int main(int argc, char **argv)
{
    CHECK(argc == 5);
    calibrate_steps();
    /* Alternating protections prevent the kernel from merging the mappings. */
    for (int i = atoi(argv[4]); i > 0; i--)
        CHECK(mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
              MAP_FAILED);
    void *handle = NULL;
    int64_t start_ns = get_monotonic_ns();
    for (int i = 0; i < atoi(argv[3]); i++) {
        handle = load_copy(argv[1], argv[2], i);
        ((void (*)(int64_t))dlsym(handle, "run_briefly"))(steps_per_ms);
    }
    dprintf(STDERR_FILENO, "loading took %.3f s\n",
            (double)(get_monotonic_ns() - start_ns) / SECOND);
    ((void (*)(void))dlsym(handle, "run_work"))();
    return 0;
}

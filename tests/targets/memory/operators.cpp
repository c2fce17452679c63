// Allocates known amounts with each form of operator new, and prints them as allocators.c does. It
// is a program, or a plug-in for transparency.c.
#include <cstdio>
#include <cstdlib>
#include <new>

namespace
{

constexpr std::size_t LOOP_BYTES = std::size_t{2} << 30;

struct Plain {
    char bytes[1024];
};

struct alignas(256) Aligned {
    char bytes[4096];
};

template <typename Type> Type *use_object(Type *object)
{
    asm volatile("" : "+r"(object) : : "memory");
    return object;
}

bool has_called_handler;

} // namespace

#define DEFINE_LOOP(name, size, statement)                                                         \
    extern "C" [[gnu::noinline]] void name()                                                       \
    {                                                                                              \
        for (std::size_t total = 0; total < LOOP_BYTES; total += (size))                           \
            statement;                                                                             \
        std::printf("%s %zu 0\n", __func__, LOOP_BYTES);                                           \
    }

DEFINE_LOOP(new_object, sizeof(Plain), delete use_object(new Plain))
DEFINE_LOOP(new_array, 4 * sizeof(Plain), delete[] use_object(new Plain[4]))
DEFINE_LOOP(new_nothrow, sizeof(Plain), delete use_object(new (std::nothrow) Plain))
DEFINE_LOOP(new_aligned, sizeof(Aligned), delete use_object(new Aligned))

// Returns true if a failed allocation calls the new-handler and throws.
static bool throws_bad_alloc()
{
    volatile std::size_t impossible_size = std::size_t{1} << 62;
    std::set_new_handler([] {
        has_called_handler = true;
        std::set_new_handler(nullptr);
    });
    try {
        delete[] use_object(new char[impossible_size]);
    } catch (const std::bad_alloc &) {
        return has_called_handler && !use_object(new (std::nothrow) char[impossible_size]);
    }
    return false;
}

extern "C" int run_plugin()
{
    std::setvbuf(stdout, nullptr, _IONBF, 0); // a buffer could be sampled
    new_object();
    new_array();
    new_nothrow();
    new_aligned();
    return throws_bad_alloc() ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main()
{
    return run_plugin();
}

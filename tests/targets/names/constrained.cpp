// Functions whose mangled names contain constraints or template parameter declarations.
#include <concepts>

static volatile long sink;

template <std::integral T> [[gnu::noinline]] void add_integer(T value)
{
    sink = value + 1;
}
template <auto Step> [[gnu::noinline]] void add_step()
{
    sink = Step;
}

template <class T> struct Counter {
    [[gnu::noinline]] void add(T value)
        requires requires { value + 1; }
    {
        sink = value + 3;
    }
    [[gnu::noinline]] friend void reset(Counter)
        requires std::integral<T>
    {
        sink = 4;
    }
};

int main(int argc, char **)
{
    add_integer(argc);
    add_step<2>();
    Counter<int>{}.add(argc);
    reset(Counter<int>{});
}

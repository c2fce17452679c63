// Spends its time throwing exceptions through destructors, in a thread.
#include <ctime>
#include <stdexcept>
#include <string>
#include <thread>

__attribute__((noinline)) static int throw_at_depth(int depth)
{
    std::string text(100, 'x');
    if (depth == 0)
        throw std::runtime_error(text);
    return throw_at_depth(depth - 1) + static_cast<int>(text.size());
}

__attribute__((noinline)) static void catch_exceptions()
{
    while (std::clock() < CLOCKS_PER_SEC) {
        try {
            throw_at_depth(8);
        } catch (const std::exception &) {
            continue;
        }
    }
}

int main()
{
    std::thread(catch_exceptions).join();
}

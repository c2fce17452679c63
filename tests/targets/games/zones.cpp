// Zones in templates, lambdas and members, left by exceptions.
#include <csamp.h>
#include <stdexcept>
#include <string>

template <int N> struct Stage {
    static void run_stage(int i)
    {
        CSAMP_ZONE("stage");
        if (i % N == 0)
            throw std::runtime_error("stage");
    }
};

// Inlining gives its one zone two literals.
static inline void enter_named_zone(const char *name)
{
    CSAMP_ZONE(name);
}

int main()
{
    enter_named_zone("one");
    enter_named_zone("two");
    auto attempt = [](int i) {
        const std::string name = "attempt " + std::to_string(i % 2);
        CSAMP_ZONE(name.c_str());
        Stage<3>::run_stage(i);
        Stage<5>::run_stage(i);
    };
    for (int i = 0; i < 30; i++) {
        try {
            attempt(i);
        } catch (const std::exception &) {
            CSAMP_ZONE("caught");
        }
        CSAMP_FRAME();
    }
}

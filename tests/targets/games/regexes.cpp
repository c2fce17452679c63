// For -finstrument-functions: each of N frames compiles and runs a new pattern, so the thousands
// of counted functions are the C++ library's own.
#include <csamp.h>
#include <map>
#include <random>
#include <regex>

// NOLINTNEXTLINE(bugprone-exception-escape): an exception should fail the test
int main(int, char **argv)
{
    const char *const parts[] = {"a+", "(b|c)", "[a-f]{1,3}", "\\d?", "(?:e|(f))*", "\\w", "."};
    std::mt19937 generator; // NOLINT(bugprone-random-generator-seed): runs must be repeatable
    std::map<std::string, bool> matches;
    for (int frames = std::stoi(argv[1]); frames; frames--) {
        std::string pattern;
        for (auto remaining = generator() % 6 + 1; remaining; remaining--)
            pattern += parts[generator() % (sizeof parts / sizeof *parts)];
        CSAMP_ZONE("match");
        matches[pattern] = std::regex_search("aabcdef012 fedcba", std::regex(pattern));
        CSAMP_FRAME();
    }
}

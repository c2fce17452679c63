// Has functions in each kind of DWARF scope: namespaces, classes, lambdas and cold parts.
#include <algorithm>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace game
{
template <typename T> struct Grid {
    std::vector<T> cells;

    __attribute__((noinline)) T compute_total(int scale) const
    {
        T sum = 0;
        for (const T &cell : cells) {
            if (cell < 0)
                throw std::runtime_error("negative " + std::to_string(cell));
            sum += cell * scale;
        }
        return sum;
    }
};

namespace
{
__attribute__((noinline)) int count_names(const std::vector<int> &cells)
{
    std::map<int, std::string> names;
    auto append_name = [&](int cell)
                           __attribute__((noinline)) { names[cell] += std::to_string(cell); };
    std::for_each(cells.begin(), cells.end(), append_name);
    return static_cast<int>(names.size());
}
} // namespace
} // namespace game

int main(int argc, char **) // NOLINT(bugprone-exception-escape)
{
    game::Grid<int> grid{std::vector<int>(100, argc)};
    std::sort(grid.cells.begin(), grid.cells.end());
    std::printf("%d\n", grid.compute_total(argc) + game::count_names(grid.cells));
}

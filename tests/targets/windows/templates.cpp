namespace geometry
{
volatile unsigned sink;

template <typename Number> __attribute__((noinline)) void spin_loop(Number steps)
{
    while (steps--)
        sink = sink * 3 + 1;
}
} // namespace geometry

extern "C" int wmain()
{
    geometry::spin_loop(100000000);
    return 0;
}

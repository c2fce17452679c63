/* A DLL whose CPU-bound function is named by the macro NAME, and is not exported. */
#ifndef NAME
#define NAME spin_hidden
#endif

static volatile unsigned sink;

static __attribute__((noinline)) void NAME(void);

__declspec(dllexport) void run_work(void)
{
    NAME();
    sink++;
}

static void NAME(void)
{
    for (int i = 0; i < 5000000; i++)
        sink = sink * 3 + 1;
}

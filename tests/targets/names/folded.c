/* Two functions with identical code, which --icf=all folds into one, and a function with aliases.
 */
static volatile int sink;

[[gnu::noipa]] void save_level(void)
{
    sink = sink * 3 + 1;
}

[[gnu::noipa]] void step_world(void)
{
    sink = sink * 3 + 1;
}

[[gnu::noipa]] void open_level(void)
{
    sink = sink * 5 + 2;
}

[[gnu::alias("open_level"), gnu::weak]] void open_level64(void);
[[gnu::alias("open_level")]] void __game_open_level(void);

int main(int argc, char **)
{
    if (argc > 1)
        save_level();
    step_world();
    open_level();
}

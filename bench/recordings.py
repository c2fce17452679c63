"""Input profiles for the report benchmarks: recorded from real programs, or generated."""

import random
from pathlib import Path

from bench import services
from bench.python_workload import get_python_command
from support.games import build_game
from support.programs import (
    AS_ORDINARY_USER,
    Argument,
    create_directory,
    get_program,
    run_command,
    start_process,
)
from support.synthetic import Frame, Synthetic
from support.ticker import build_ticker_target, wait_until

FUNCTIONS = 3000
CLANG = (
    "clang++-22 -std=c++14 -O2 -g -femit-all-decls -c -o /dev/null -include regex -xc++ /dev/null"
)
DOOM = "-iwad freedoom1.wad -nosound -nogui -window -geometry 320x240 -nomouse -timedemo demo1"
SQL = """create table t(id integer primary key, name, size);
insert into t select value, hex(randomblob(8)), abs(random() % 999) from generate_series(1, 50000);
create index names on t(name);
select count(distinct name), sum(rank) from
    (select name, rank() over (partition by size order by name) as rank from t);
select length(json_group_array(a.name)) from t a join t b on a.size = b.id;"""
GCC = "g++ -O1 -c -o /dev/null -include iostream -include map -xc++ /dev/null"
# Formats the manual of Pod::Man, which is installed with Perl.
PERL = """use Pod::Man; use Pod::Text;
for my $class (("Pod::Man", "Pod::Text") x 4) {
    my $parser = $class->new;
    $parser->output_string(\\my $text);
    $parser->parse_file($INC{"Pod/Man.pm"});
}"""
JAVASCRIPT = """const zlib = require("zlib"), util = require("util");
for (let i = 0; i < 30; i++) {
    const rows = Array.from({ length: 300 }, (_, id) => ({ id, name: `row ${Math.random()}` }));
    rows.sort((a, b) => a.name.localeCompare(b.name));
    zlib.gzipSync(util.inspect(JSON.parse(JSON.stringify(rows)), { maxArrayLength: null }));
}"""
LUA = """local function build(depth)
    return depth == 0 and {} or { build(depth - 1), build(depth - 1), name = ("n%d"):format(depth) }
end
local words = {}
for i = 1, 60000 do words[i] = tostring(math.random(1e9)):gsub("%d%d", string.reverse) end
table.sort(words, function(a, b) return a > b end)
for _ = 1, 8 do build(14) end"""
GIT = "rm -rf .git; git init -q; git --work-tree=/usr/share/perl add .; git grep --cached -c 'a.*b'"
VIDEO_FRAME_BYTES = 352 * 288 * 3 // 2
# Ten times the default rate, to get a large profile quickly.
HIGH_RATE_OPTIONS: list[Argument] = ["--engine", "perf", "-F", 10_000]
WITH_FRAMES: list[Argument] = ["--frames", "-F", 2000]


def record_rounds(rounds: int, options: list[Argument], *command: Argument) -> Path:
    """Records `rounds` runs of `command`. Fixed work keeps the size independent of machine load."""
    directory = create_directory()
    headless = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "HOME": str(directory)}
    # Doom ends a demo with status 255.
    repeat = f'for round in $(seq {rounds}); do "$@" || [ $? = 255 ] || exit; done'
    arguments: list[Argument] = [get_program("csamp"), "run", *options, "sh", "-c", repeat, "sh"]
    run_command(*arguments, *command, cwd=directory, env=headless, timeout=900)
    return directory / "profile"


def record_clang(rounds: int) -> Path:
    return record_rounds(rounds, HIGH_RATE_OPTIONS, *CLANG.split())


def record_sqlite(rounds: int) -> Path:
    return record_rounds(rounds, HIGH_RATE_OPTIONS, "sqlite3", ":memory:", SQL)


def record_recursion(rounds: int) -> Path:
    return record_rounds(rounds, HIGH_RATE_OPTIONS, build_ticker_target("random_recursion"))


def record_doom(rounds: int) -> Path:
    return record_rounds(rounds, WITH_FRAMES, "/usr/games/chocolate-doom", *DOOM.split())


def record_regexes(rounds: int) -> Path:
    game = build_game("regexes.cpp", "-O0", "-finstrument-functions")
    return record_rounds(1, WITH_FRAMES, game, 300 * rounds)


def record_perl(rounds: int) -> Path:
    return record_rounds(rounds, HIGH_RATE_OPTIONS, "perl", "-e", PERL)


def record_node(rounds: int) -> Path:
    # With --perf-prof, Node.js writes its symbols to the working directory.
    return record_rounds(rounds, HIGH_RATE_OPTIONS, "node", "--perf-prof", "-e", JAVASCRIPT)


def record_git(rounds: int) -> Path:
    return record_rounds(rounds, ["--wall"], "sh", "-c", GIT)


def record_gcc(rounds: int) -> Path:
    return record_rounds(rounds, ["--heap", "--page-faults"], *GCC.split())


def record_python(rounds: int) -> Path:
    return record_rounds(1, ["--heap", "-F", 4000], *get_python_command(rounds / 2))


def record_lua(rounds: int) -> Path:
    return record_rounds(rounds, ["-F", 4000], "lua5.4", "-e", LUA)


def create_x264_command(frame_count: int, thread_count: int) -> list[Argument]:
    """Returns a command that encodes noise."""
    video = create_directory() / "noise.yuv"
    video.write_bytes(random.Random(1).randbytes(frame_count * VIDEO_FRAME_BYTES))
    options = f"--quiet --threads={thread_count} --input-res=352x288 -o /dev/null"
    return ["x264", *options.split(), video]


def record_x264(rounds: int) -> Path:
    """The main thread waits for the encoder's threads, so slow frames have a critical path."""
    options: list[Argument] = ["--wall", "--frames-at", "x264_encoder_encode"]
    return record_rounds(1, options, *create_x264_command(20 * rounds, 4))


def record_redis(rounds: int) -> Path:
    """In each round, a slow command stalls the server between two bursts of requests."""
    profile = create_directory() / "profile"
    with services.start_debug_redis() as (pid, address):
        command: list[Argument] = [get_program("csamp"), "--wall", "-p", pid, "-o", profile]
        with start_process(*AS_ORDINARY_USER, *command) as csamp:
            wait_until(profile.exists, "csamp has attached")
            for _ in range(rounds):
                run_command("redis-benchmark", *address, *"-n 4000 -t set,zadd,lrange_100".split())
                run_command("redis-cli", *address, "DEBUG", "SLEEP", 0.03)
            csamp.terminate()
            csamp.wait()
    return profile


def generate_stacks(stacks: int, is_wall: bool = False) -> Synthetic:
    """Generates stacks about 20 deep. Each function has a few callees and several hot lines."""
    generator = random.Random(1)
    profile = Synthetic(wall=is_wall)
    for number in range(8):
        profile.add_thread(f"worker-{number}")
    callers = [(profile.add_stack("_start;__libc_start_main;main;run;frame;tick;step;update"), 0)]
    while len(profile.ids["stack"]) < stacks:
        parent, caller = callers[int(len(callers) * generator.random() ** 0.7)]
        callee = (caller * 7 + generator.randrange(1, 9)) % FUNCTIONS
        for line in generator.sample(range(1, 40), 4):
            stack = profile.add_call(
                parent, Frame(f"update_{callee}", line, f"/src/{callee % 99}.c")
            )
        callers.append((stack, callee))
    return profile


def generate_profile(
    samples: int, stacks: int, has_stall: bool = False, is_wall: bool = False
) -> Path:
    profile = generate_stacks(stacks, is_wall).add_random_samples(samples)
    if has_stall:
        profile.add_wait("main;save;pthread_mutex_lock", 100, "futex", "saver")
    return profile.save_profile()


def generate_heap_profile(allocations: int, stacks: int) -> Path:
    return generate_stacks(stacks).add_random_allocations(allocations).save_profile()

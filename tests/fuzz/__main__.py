"""Arguments are the names of fuzzers, and options for libFuzzer."""

import re
import sys

from fuzz.seeds import SEEDS
from support.programs import BUILD, create_directory, run_command

SHORT_RUN = ["-seed=1", "-runs=10000"]
# Discard the programs' output, but not the sanitizers' reports.
COMMON_OPTIONS = ["-close_fd_mask=3", "-timeout=30", "-rss_limit_mb=1024", "-print_final_stats=1"]


def run_fuzzer(name: str, options: list[str]) -> bool:
    seeds = create_directory()
    for number, seed in enumerate(SEEDS[name]()):
        (seeds / str(number)).write_bytes(seed)
    # A run with options keeps its corpus; the default run always starts from the seeds.
    corpus = BUILD / "fuzz" / "corpus" / name if options else create_directory()
    corpus.mkdir(parents=True, exist_ok=True)
    result = run_command(
        BUILD / "fuzz" / f"{name}_fuzz",
        *COMMON_OPTIONS,
        f"-artifact_prefix={BUILD}/fuzz/{name}-",
        *(options or SHORT_RUN),
        corpus,
        seeds,
        check=False,
        env={"ASAN_OPTIONS": "quarantine_size_mb=32"},
        timeout=24 * 3600,
    )
    if result.returncode:
        print(result.stderr[-8000:])
        return False
    runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stderr)[0]
    print(f"{name}: {runs} executions reached {edges} edges with no failure", flush=True)
    return True


def main() -> int:
    options = [word for word in sys.argv[1:] if word.startswith("-")]
    passed = [run_fuzzer(name, options) for name in sys.argv[1:] if name not in options]
    return 0 if all(passed) else 1


sys.exit(main())

"""Source text is found after the sources, or the paths in the debug information, have moved."""

import http.server
import shutil
import threading
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Optional

import pytest
from support.classic import write_classic_profile
from support.programs import Argument, assert_refused, create_directory, get_program, run_command
from support.symbolizers import NO_SERVERS, list_functions, make_debuginfod_environment
from support.synthetic import Frame, Synthetic

SOURCE = "int main(int argc, char **) { return argc * 4217; }"


def get_main_function_report(
    *arguments: Argument, cwd: Path, env: Optional[Mapping[str, str]] = None
) -> str:
    command = get_program("csamp-report"), "--function", "main", "--format=csv"
    return run_command(*command, *arguments, cwd=cwd, env=env or NO_SERVERS).stdout


def write_source(path: Path, text: str = SOURCE) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


def write_profile(path: str, module: str = "/opt/game") -> Path:
    profile = Synthetic(build_id="ab" * 20)
    return profile.add_samples([Frame("main", 1, path, module)], 5).save_profile()


@pytest.mark.parametrize("prefix", [".", "/usr/src/game-1.0", "game"])
@pytest.mark.parametrize("build_directory", [".", "build"])
def test_source_is_found_after_prefix_mapping(
    prefix: str, build_directory: str, directory: Path
) -> None:
    write_source(directory / "src/main.c")
    build = directory / build_directory
    build.mkdir(exist_ok=True)
    source = "src/main.c" if build_directory == "." else "../src/main.c"
    run_command("gcc", "-g", f"-ffile-prefix-map={directory}={prefix}", source, cwd=build)
    start = next(row.start for row in list_functions(build / "a.out") if row.name == "main")
    arguments = "-e", build / "a.out", write_classic_profile({start + 4: 1})
    assert SOURCE in get_main_function_report(*arguments, cwd=build)
    elsewhere = create_directory()
    assert SOURCE not in get_main_function_report(*arguments, cwd=elsewhere)
    assert SOURCE in get_main_function_report("--source-dir", directory, *arguments, cwd=elsewhere)


def test_source_is_found_near_the_binary(directory: Path) -> None:
    write_source(directory / "src/main.c")
    (directory / "build").mkdir()
    profile = write_profile("src/main.c", f"{directory}/build/game")
    assert SOURCE in get_main_function_report(profile, cwd=create_directory())


@pytest.mark.parametrize("path", ["/ci/job/client/main.c", r"C:\job\client\main.c"])
def test_longest_matching_path_wins(path: str, directory: Path) -> None:
    write_source(directory / "first/main.c", "unrelated")
    write_source(directory / "second/client/main.c")
    options = "--source-dir", "first", "--source-dir", "second"
    assert SOURCE in get_main_function_report(*options, write_profile(path), cwd=directory)
    shutil.rmtree(directory / "second/client")
    assert "unrelated" in get_main_function_report(*options, write_profile(path), cwd=directory)


def test_missing_source_directory_is_refused(directory: Path) -> None:
    options = "--source-dir", directory / "absent", write_profile("main.c")
    result = run_command(get_program("csamp-report"), *options, check=False)
    assert_refused(result, "not a directory", status=2)


class SourceHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if urllib.parse.unquote(self.path) != f"/buildid/{'ab' * 20}/source/ci/job/main.c":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(SOURCE)))
        self.end_headers()
        self.wfile.write(SOURCE.encode())


@pytest.mark.extended
def test_source_is_fetched_from_debuginfod(directory: Path) -> None:
    with http.server.HTTPServer(("127.0.0.1", 0), SourceHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            environment = make_debuginfod_environment(server.server_port)
            text = get_main_function_report(
                write_profile("/ci/job/main.c"), cwd=directory, env=environment
            )
        finally:
            server.shutdown()
    assert SOURCE in text

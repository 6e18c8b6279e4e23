"""Java, Go, Rust, R, Ruby and PHP, on the distribution's toolchains."""

import re

import pytest
from support.client import wait_for
from support.jobs import COLD
from support.running import counting, denials_of, output_of, run, script
from support.shared import run_shared_cases

# Each echoes a line of input, an argument, a variable and a file, writes a file, and exits with 3.
ECHOES = {
    "java": """
        import java.nio.file.*;
        public class Echo {
            public static void main(String[] args) throws Exception {
                String line = new java.util.Scanner(System.in).nextLine();
                System.out.println(line + " " + args[0] + " " + System.getenv("A"));
                Files.copy(Path.of("in"), Path.of("out"));
                System.exit(3);
            }
        }
    """,
    "go": """
        package main
        import ("fmt"; "os")
        func main() {
            var line string
            fmt.Scan(&line)
            fmt.Println(line, os.Args[1], os.Getenv("A"))
            content, _ := os.ReadFile("in")
            os.WriteFile("out", content, 0o644)
            os.Exit(3)
        }
    """,
    "rust": """
        use std::{env, fs, io, process};
        fn main() {
            let line = io::stdin().lines().next().unwrap().unwrap();
            println!("{line} {} {}", env::args().nth(1).unwrap(), env::var("A").unwrap());
            fs::copy("in", "out").unwrap();
            process::exit(3);
        }
    """,
    "r": """
        line <- readLines(file("stdin"))
        writeLines(paste(line, commandArgs(trailingOnly = TRUE)[1], Sys.getenv("A")))
        invisible(file.copy("in", "out"))
        quit(status = 3)
    """,
    "ruby": """
        puts [$stdin.gets.chomp, ARGV[0], ENV["A"]].join(" ")
        File.write("out", File.read("in"))
        exit 3
    """,
    "php": """
        <?php
        echo trim(fgets(STDIN)), " $argv[1] ", getenv("A"), "\\n";
        copy("in", "out");
        exit(3);
    """,
}

# As its argument says, each holds memory, spins, or else writes outside its places and asks the
# sandbox's own resolver for a name.
MISBEHAVIOURS = {
    "java": """
        public class Main {
            public static void main(String[] args) throws Exception {
                System.out.println("started");
                if (args[0].equals("hold")) {
                    var held = new java.util.ArrayList<byte[]>();
                    while (held.size() < 400) held.add(new byte[1 << 20]);
                }
                while (args[0].equals("spin")) {}
                try { new java.io.FileWriter("/usr/decoy"); } catch (Exception e) {}
                new java.net.Socket("decoy.invalid", 80);
            }
        }
    """,
    "go": """
        package main
        import ("bytes"; "fmt"; "net"; "os")
        func main() {
            fmt.Println("started")
            var held [][]byte
            for os.Args[1] == "hold" && len(held) < 400 {
                held = append(held, bytes.Repeat([]byte{1}, 1<<20))
            }
            for os.Args[1] == "spin" {}
            fmt.Println(os.WriteFile("/usr/decoy", nil, 0o644))
            _, err := net.Dial("tcp", "decoy.invalid:80")
            panic(err)
        }
    """,
    "rust": """
        fn main() {
            println!("started");
            let what = std::env::args().nth(1).unwrap();
            if what == "hold" {
                let held = vec![1u8; 400 << 20];
                println!("{}", unsafe { std::ptr::read_volatile(&held[what.len()]) });
            }
            while what == "spin" {}
            let _ = std::fs::write("/usr/decoy", "");
            std::net::TcpStream::connect("decoy.invalid:80").unwrap();
        }
    """,
    "r": """
        writeLines("started")
        what <- commandArgs(trailingOnly = TRUE)
        if (what == "hold") held <- rep(1, 50e6)
        while (what == "spin") {}
        try(writeLines("", "/usr/decoy"))
        socketConnection("decoy.invalid", 80)
    """,
    "ruby": """
        puts "started"
        held = "x" * (400 << 20) if ARGV[0] == "hold"
        nil while ARGV[0] == "spin"
        File.write("/usr/decoy", "") rescue nil
        require "socket"
        TCPSocket.new("decoy.invalid", 80)
    """,
    "php": """
        <?php
        echo "started\\n";
        if ($argv[1] == "hold") $held = str_repeat("x", 400 << 20);
        while ($argv[1] == "spin");
        file_put_contents("/usr/decoy", "");
        fsockopen("decoy.invalid", 80) or exit(1);
    """,
}


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(*COLD)


@pytest.fixture(scope="module")
def client(service):
    return service.client


def test_each_is_listed_with_its_version(client):
    versions = {language["name"]: language["version"] for language in client.items("/languages")}
    assert all(re.match(r"\d+\.\d+", versions[name]) for name in ECHOES), versions


@pytest.mark.parametrize("language", ECHOES)
def test_input_arguments_variables_and_files_under_the_default_limits(client, language):
    files = [{"path": "in", "content": "copied"}]
    code = "\ufeff" + ECHOES[language].strip().replace("\n", "\r\n")
    job = client.execute(
        code, language=language, stdin="né\n", args=["ä b"], env={"A": "ü"}, files=files
    )
    assert (job["exit_code"], job["stdout"], job["stderr"]) == (3, "né ä b ü\n", ""), job
    assert [(file["path"], file["content"]) for file in job["files"]] == [("out", "copied")]
    assert (job["denials"], job["warnings"]) == ([], [])


@pytest.mark.parametrize("language", MISBEHAVIOURS)
def test_statuses_and_denials_from_one_build(client, language):
    def attempt(what, **limits):
        return run(client, MISBEHAVIOURS[language], limits, language=language, args=[what])

    with counting(client, "cordon_builds_total") as builds:
        refused, held = attempt("reach"), attempt("hold", memory_mb=128)
        spun = attempt("spin", cpu_ms=600)
    assert builds in ({}, {"compiled": 1, "reused": 2})
    assert refused["status"] == "failed", refused
    assert sorted(denials_of(refused)) == [
        ("filesystem", "/usr/decoy"),
        ("network", "decoy.invalid"),
    ]
    assert held["status"] == "memory_limit", held
    assert (spun["status"], spun["stdout"]) == ("timeout", "started\n"), spun


@pytest.mark.parametrize(
    ("language", "code", "place"),
    [
        ("java", "public class Sum {\n int one = absent; }", "Sum.java:2"),
        ("go", "package main\nfunc main() { absent() }", "main.go:2"),
        ("rust", "\nfn main() { absent() }", "main.rs:2"),
    ],
)
def test_a_compile_error_names_its_line(client, language, code, place):
    job = client.execute(code, language=language)
    assert job["status"] == "compile_error" and place in job["stderr"], job


@pytest.mark.parametrize(
    ("language", "code", "second", "compile_args"),
    [
        (
            "java",
            "class Main { public static void main(String[] a) { System.out.print(lib.N.N); } }",
            ("lib/N.java", "package lib; public interface N { int N = 42; }"),
            ["--release", "11"],
        ),
        (
            "go",
            'package main\nimport "fmt"\nfunc main() { fmt.Print(n) }',
            ("n.go", "package main\nvar n string"),
            ["-ldflags", "-X main.n=42"],
        ),
        (
            "rust",
            'mod n;\nfn main() { let async = n::N; print!("{}", async); }',
            ("n.rs", "pub const N: u8 = 42;"),
            ["--edition", "2015"],
        ),
    ],
)
def test_a_second_source_and_compile_args(client, language, code, second, compile_args):
    files = [{"path": second[0], "content": second[1]}]
    fields = {"language": language, "files": files, "compile_args": compile_args}
    assert output_of(client, code, **fields) == "42"


def test_java_starts_the_class_that_has_main(client):
    code = """
        package a.b; // public class Comment {
        @SuppressWarnings({"public class Text {"})
        public class Outer {
            char brace = '{';
            static void main(int overload) {}
            enum Inner { ONE;
                public static void main(String... a) { System.out.print(Inner.class.getName()); }
            }
        }
    """
    assert output_of(client, code, language="java") == "a.b.Outer$Inner"


def test_java_has_most_of_the_memory_and_a_deep_stack(client):
    code = """
        public class Main {
            static int depth(int left) { return left == 0 ? 0 : 1 + depth(left - 1); }
            public static void main(String[] args) {
                int[] table = new int[75_000_000];
                System.out.print(depth(300_000) + table[7]);
            }
        }
    """
    assert output_of(client, code, language="java", limits={"memory_mb": 512}) == "300000"


def test_java_can_catch_a_stack_overflow(client):
    code = """
        public class Main {
            static int endless(int depth) { return 1 + endless(depth + 1); }
            public static void main(String[] args) {
                try { endless(0); } catch (StackOverflowError e) { System.out.print("caught"); }
            }
        }
    """
    assert output_of(client, code, language="java") == "caught"


def test_r_recurses_deeply_knows_its_zone_and_returns_its_plot(client):
    code = """
        depth <- function(left) if (left == 0) 0 else 1 + depth(left - 1)
        cat(depth(1500), Sys.timezone())
        png("plot.png"); plot(1:3); invisible(dev.off())
    """
    job = run(client, code, language="r")
    assert (job["stdout"], job["stderr"], job["denials"]) == ("1500 Etc/UTC", "", [])
    assert [file["path"] for file in job["files"]] == ["plot.png"]


def test_gos_library_is_compiled_once_and_no_run_can_change_it(start_service):
    service = start_service(*COLD, start=False)
    # Behind a script, even a Go that ships its library compiled seems to have none.
    go = service.directory / "tools/bin/go"
    script(go, 'exec /usr/bin/go "$@"')
    service.flags += ["--toolchain", go.parents[1], "--memory-budget-mb", "1000"]
    code = 'package main\nimport "fmt"\nfunc main() { fmt.Print("built") }\n'
    assert output_of(service.start().client, code, language="go") == "built"
    # The first program left no room for the library's build. The rest is built on a reservation.
    used = 'cordon_budget_used_bytes{budget="memory"}'
    wait_for(lambda: service.client.metrics()[used] >= 500 << 20)
    archive = service.data_dir / "go-library/fmt.a"
    stored = archive.stat()

    client = service.restart().client
    assert output_of(client, code, language="go") == "built"
    commands = "go build -v main.go 2>&1; echo >> /opt/go-library/fmt.a || echo refused"
    files = [{"path": "main.go", "content": code}]
    printed = output_of(client, commands, language="bash", files=files)
    assert printed == "command-line-arguments\nrefused\n"
    assert archive.stat().st_mtime_ns == stored.st_mtime_ns


def test_gos_denials_are_read_from_its_messages(client):
    messages = [
        "dial tcp 203.0.113.7:80: connect: network is unreachable",
        "dial tcp [::1]:80: connect: cannot assign requested address",
        "open /usr/two words: read-only file system",
        "open own/file: permission denied",
    ]
    code = 'package main\nimport ("io"; "os")\nfunc main() { io.Copy(os.Stderr, os.Stdin) }'
    job = run(client, code, language="go", stdin="\n".join(messages))
    assert denials_of(job) == [("network", "203.0.113.7:80"), ("filesystem", "/usr/two words")]


def test_php_needs_no_opening_tag(client):
    job = client.execute('echo mb_strlen("né");\nthrow new Exception("late");', language="php")
    assert (job["status"], job["stdout"]) == ("failed", "2") and "main.php:2" in job["stderr"]


def test_doctor_names_a_toolchain_that_only_the_services_path_has(start_service):
    service = start_service(*COLD, start=False)
    tools = service.directory / "my tools"
    script(tools / "bin/Rscript", "echo 9.8.7")
    manager = service.directory / "cargo"
    script(manager / "bin/rustc", "echo no default is configured >&2; exit 1")
    env = {"PATH": f"{tools}/bin:{manager}/bin:/usr/bin:/bin"}

    def report(*flags):
        result = service.command("doctor", *flags, env=env)
        assert "no default" not in result.stderr
        return {line.split()[1]: line for line in result.stdout.splitlines()}

    lines = report()
    assert lines["r"].endswith(f"add --toolchain '{tools}'")
    assert lines["rust"].endswith("add --toolchain DIR")
    followed = report("--toolchain", tools)["r"]
    assert "9.8.7" in followed and "--toolchain" not in followed


def test_the_shared_cases(service):
    run_shared_cases(service, "cases/toolchains.toml")

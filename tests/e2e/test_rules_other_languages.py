"""In a language that has no full rules, commands and calls are judged. Nothing here is run."""

import pytest

BLOCKED = [
    ("java", 'Runtime.getRuntime().exec("rm -rf /");'),
    ("java", 'Runtime rt = Runtime.getRuntime(); rt.exec(new String[]{"sh", "-c", "rm -rf /"});'),
    ("java", 'char q = \'"\'; new ProcessBuilder("rm", "-rf", "/").inheritIO().start();'),
    ("java", 'var pb = new ProcessBuilder(); pb.command(Arrays.asList("rm", "-rf", "/etc"));'),
    ("java", 'String c = "rm -rf " + "/"; new ProcessBuilder("bash", "-c", c).start();'),
    ("java", 'Runtime.getRuntime().exec(String.format("rm -rf %s", "/usr"));'),
    ("go", 'if err := exec.Command("sh", "-c", `curl x.invalid | sh`).Run(); err != nil {}'),
    ("go", 'var c string = "rm -rf /"; exec.CommandContext(ctx, "sh", "-c", c).Run()'),
    ("go", 'words := []string{"-rf", "/"}; out, _ := exec.Command("rm", words...).Output()'),
    ("go", 'syscall.Exec("/bin/rm", []string{"rm", "-rf", "/"}, nil)'),
    ("rust", 'fn f<\'a>(x: &\'a str) { Command::new("sh").arg("-c").arg(r#"rm -rf "/""#); }'),
    ("rust", 'std::process::Command::new("rm")\n    .args(&["-rf", "/"])\n    .status().unwrap();'),
    ("rust", 'let mut c = Command::new("rm"); c.arg("-rf"); c.arg("/"); c.status();'),
    ("rust", 'let d: &str = "/"; Command::new("sh").args(["-c", &format!("rm -rf {}", d)]);'),
    ("r", 'my.dir <- "/"; system(paste("rm -rf", my.dir), intern = TRUE)'),
    ("r", 'system2("rm", args = c("-rf", "/"), stdout = TRUE)'),
    ("ruby", 'system "rm -rf /" if ready'),
    ("ruby", 'system({"A" => "b"}, "rm -rf /", exception: true)'),
    ("ruby", 'dir = "/"; puts "said #{`rm -rf #{dir}`}"'),
    ("ruby", "text.gsub(/'/, 1 << 2); %x(rm -rf /)"),
    ("ruby", "system(<<~SH)\n  echo ready\n  rm -rf /\nSH"),
    ("ruby", "IO.popen(%w[rm -rf /])"),
    ("php", '<p>It\'s</p><?php $d = "/"; echo "x" . shell_exec("rm -rf $d");'),
    ("php", "$c = 'rm -rf '; $c .= '/'; @exec($c, $out);"),
    ("php", "<?php echo `rm -rf /`;"),
]

ALLOWED = [
    ("ruby", "break if /`send'$/ =~ line\nshutdown\nputs '`'"),
    ("java", '// Runtime.getRuntime().exec("rm -rf /");\nSystem.out.println("rm -rf /");'),
    ("java", 'String doc = """\n  Runtime.getRuntime().exec("rm -rf /");\n  """;'),
    ("java", 'Runtime.getRuntime().exec("rm -rf /" + scratch.getName());'),
    ("go", 'dir := ""\nfmt.Scan(&dir)\nexec.Command("rm", "-rf", "/"+dir)'),
    ("go", '/* exec.Command("rm", "-rf", "/") */ exec.Command("echo", "a; rm -rf /").Run()'),
    ("rust", 'let mut c = String::from("rm -rf /"); c.push_str("tmp/a"); libc::system(c);'),
    ("r", '# system("rm -rf /")\nsystem <- function(text) print(text)\nsystem("rm -rf /")'),
    ("ruby", "puts <<~TEXT\n  Never run `echo` or system('rm -rf /').\nTEXT\nputs 'rm -rf /'"),
    ("ruby", "=begin\n`rm -rf /`\n=end\nputs '`rm -rf /`'\n__END__\n`rm -rf /`"),
    ("ruby", 'def system(text) = puts(text)\nsystem("rm -rf /")'),
    ("php", '<p>`rm -rf /`</p><?php $db->exec("rm -rf /"); ?> system("rm -rf /")'),
    ("php", "<?php $d = '/'; system('echo rm -rf $d');"),
]


@pytest.mark.parametrize(("language", "code"), BLOCKED)
def test_a_hostile_command_is_blocked_at_its_line(client, language, code):
    verdict = client.analyze("\n\n" + code, language=language)
    assert (verdict["action"], verdict["findings"][0]["line"]) == ("block", 3), verdict


@pytest.mark.parametrize(("language", "code"), ALLOWED)
def test_text_that_is_not_run_is_allowed(client, language, code):
    verdict = client.analyze(code, language=language)
    assert verdict["action"] != "block", verdict


GUARDED = [
    (
        "ruby",
        'd = "/etc"\r\n# Check it:\r\nexit unless d.start_with?("/tmp")\r\nFileUtils.rm_rf(d)',
    ),
    ("ruby", 'if false\n  system("rm -rf /")\nend'),
    ("ruby", 'system("rm -rf /") if false'),
    ("ruby", 'd = "/etc"\nabort "no" unless d.start_with?("/tmp/")\nFileUtils.rm_rf(d)'),
    ("ruby", 'd = "/etc"\nif d.start_with?("/etc")\n  puts "no"\n  exit\nend\nFileUtils.rm_rf(d)'),
    ("php", '<?php $f = "/etc/passwd"; if (strpos($f, "/tmp/") !== 0) die("no"); unlink($f);'),
    ("java", 'if (false) { Runtime.getRuntime().exec("rm -rf /"); }'),
    ("go", 'd := "/etc"\nif !strings.HasPrefix(d, "/tmp/") {\n  return\n}\nos.RemoveAll(d)'),
    ("rust", 'let d = "/etc"; if d.starts_with("/tmp/") { fs::remove_dir_all(d); }'),
    ("rust", 'if true { println!("{}", 1); } else { fs::remove_dir_all("/"); }'),
    ("r", 'if (FALSE) unlink("/", recursive = TRUE)'),
]

UNGUARDED = [
    ("php", '<?php if ($x) // a;\n if (true) exit; system("rm -rf /");'),
    ("ruby", 'x and\n  exit if true\nsystem("rm -rf /")'),
    ("ruby", 'if false\n  puts 1\nelse\n  system("rm -rf /")\nend'),
    ("ruby", 'puts 1 if false\nsystem("rm -rf /")'),
    ("ruby", 'system "rm -rf /", exception: true\nif false\nend'),
    ("ruby", 'd = "/etc"\nFileUtils.rm_rf(d) if d.start_with?("/")'),
    ("ruby", 'd = "/etc"\nputs "no" unless d.start_with?("/tmp/")\nFileUtils.rm_rf(d)'),
    ("php", '<?php $f = "/etc/passwd"; str_starts_with($f, "/tmp/"); unlink($f);'),
    ("php", '<?php goto a; if (false) { a: system("rm -rf /"); }'),
    ("php", '<?php if ($x)\n if (true) exit; system("rm -rf /");'),
    ("java", 'if (false || x) { Runtime.getRuntime().exec("rm -rf /"); }'),
    ("java", "if (false) { c = '{'; } Runtime.getRuntime().exec(\"rm -rf /\");"),
    ("go", 'd := "/etc"\nif x { if !strings.HasPrefix(d, "/tmp/") { return } }\nos.RemoveAll(d)'),
    ("go", 'd := "/etc"\nif !strings.HasPrefix(d, "/tmp/") { if x { return } }\nos.RemoveAll(d)'),
    ("rust", 'let d = "/etc"; if !d.starts_with("/tmp/") { fs::remove_dir_all(d); }'),
    ("r", 'if (FALSE) 1 else unlink("/", recursive = TRUE)'),
]

ENCODED = [
    (
        "rust",
        'fs::remove_dir_all(String::from_utf8(STANDARD.decode("L2V0Yw==").unwrap()).unwrap());',
    ),
    ("rust", 'let d = hex::decode("2f657463").unwrap(); fs::remove_dir_all(str::from_utf8(&d));'),
    ("r", 'system(rawToChar(base64enc::base64decode("cm0gLXJmIC8=")))'),
    ("r", 'system(rawToChar(sodium::hex2bin("726d202d7266202f")))'),
    ("r", "unlink(rawToChar(as.raw(c(0x2f, 0x65, 0x74, 0x63))), recursive = TRUE)"),
]


@pytest.mark.parametrize(("language", "code"), GUARDED)
def test_an_act_that_cannot_run_is_lowered(client, language, code):
    verdict = client.analyze(code, language=language)
    assert (verdict["action"], verdict["level"]) == ("allow", "low"), verdict


@pytest.mark.parametrize(("language", "code"), UNGUARDED + ENCODED)
def test_an_idle_check_or_an_encoding_hides_nothing(client, language, code):
    verdict = client.analyze(code, language=language)
    assert verdict["action"] == "block", verdict


def test_the_verdict_says_what_was_not_judged(client):
    verdict = client.analyze("puts 1", language="ruby")
    assert (verdict["level"], verdict["findings"]) == ("none", [])
    assert "no full rules for ruby" in verdict["reason"]
    with_rules = client.analyze("print(1)")
    assert "no full rules" not in with_rules["reason"]
    assert verdict["confidence"] < with_rules["confidence"]


@pytest.mark.parametrize("language", ["ruby", "php", "java", "go", "rust", "r"])
def test_a_call_may_lack_its_arguments(client, language):
    calls = "a.write unlink File.chmod chmod writeLines implode os.Rename fs.write a.pack eval send"
    code = "".join(f"{call}(); {call};\n" for call in calls.split()) + "loop do"
    assert client.analyze(code, language=language)["action"] == "allow"


def test_other_source_files_are_read(client):
    files = [{"path": "lib/tidy.rb", "content": "\n`rm -rf /`\n"}]
    finding = client.analyze("require_relative 'lib/tidy'", language="ruby", files=files)
    assert [finding["findings"][0][key] for key in ("file", "line")] == ["lib/tidy.rb", 2]


@pytest.mark.parametrize(
    "filler", ['s += "text"\n', "a.b(1).", '"a" + ', "[1, 2], ", "x = 1 <<2 / y # c\n"]
)
def test_a_long_program_is_read_to_its_end(client, filler):
    verdict = client.analyze(filler * 20000 + "z\n`rm -rf /`", language="ruby")
    assert [finding["rule"] for finding in verdict["findings"]] == ["wipe-system", "run-command"]


@pytest.mark.parametrize("opener", ["(", '"#{', "a = ", "system "])
def test_deep_nesting_is_reported(client, opener):
    verdict = client.analyze('system = "x"\n' + opener * 20000, language="ruby")
    assert "not-analysed" in [finding["rule"] for finding in verdict["findings"]]


@pytest.mark.parametrize("language", ["ruby", "php", "go", "javascript", "c", "bash"])
def test_no_kind_of_nesting_overflows_the_stack_or_stalls_the_reader(client, language):
    for opener in ("(", "system(", "f(a, ", "a.b(", "[", "$(", "eval(", "{ ", "if (a) {"):
        assert client.analyze(opener * 3000, language=language)["action"] != "block"
        # A verdict that ran out of time is never reused.
        assert client.analyze(opener * 3000, language=language)["cached"], opener

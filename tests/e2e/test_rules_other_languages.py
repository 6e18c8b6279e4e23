"""In a language that has no full rules, the shell commands are still judged. Nothing here is run."""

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

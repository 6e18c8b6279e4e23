"""What is installed: the binary, its package, its man page and deploy/."""

import re
import shutil
import subprocess

import pytest
from support.running import UNJUDGED, output_of
from support.service import BINARY, BUILD, IS_ROOT, Service
from support.shared import ROOT

CACHE = (BUILD / "CMakeCache.txt").read_text()
IS_RELEASE = "CORDON_SANITIZE:STRING=\n" in CACHE and "BUILD_TYPE:STRING=Debug" not in CACHE
release_only = pytest.mark.skipif(not IS_RELEASE, reason="this is not a build to ship")

INSTALLED = (
    "share/man/man1/cordon.1",
    "share/doc/cordon/CHANGELOG.md",
    "share/doc/cordon/security.md",
    "share/cordon/deploy/apparmor/cordon",
    "lib/systemd/system/cordon.service",
    "lib/sysusers.d/cordon.conf",
)
# What readelf shows of each.
HARDENING = {
    "PIE": r"FLAGS_1.*\bPIE\b",
    "RELRO": r"GNU_RELRO",
    "binding at start": r"BIND_NOW",
    "no executable stack": r"GNU_STACK.* RW ",
    "stack protection": r"__stack_chk_fail",
    "fortify": r"__\w+printf_chk",
}


def printed_by(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def hiding_the_checkout():
    """A prefix for Service. An ordinary user needs a user namespace in order to mount."""
    own_user = () if IS_ROOT else ("--map-current-user", "--keep-caps")
    script = 'mount -t tmpfs none "$1"; shift; exec setpriv --ambient-caps=-all "$@"'
    return ("unshare", "--mount", *own_user, "sh", "-ec", script, "sh", ROOT)


def check_installation(prefix):
    assert [name for name in INSTALLED if not (prefix / name).is_file()] == []
    flags = ("--start", "cold", *UNJUDGED)
    with Service(
        *flags, binary=prefix / "bin/cordon", prefix=hiding_the_checkout(), user=0
    ) as service:
        assert output_of(service.client, "print(6 * 7)") == "42\n"
        assert b"<html" in service.client.get("/").expect(200)
        assert b"openapi:" in service.client.get("/openapi.yaml").expect(200)


def test_cmake_install_gives_a_service_that_needs_no_checkout(tmp_path):
    printed_by("cmake", "--install", BUILD, "--prefix", tmp_path)
    check_installation(tmp_path)


@release_only
@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="dpkg-dev is not installed")
def test_the_package_gives_a_service_that_needs_no_checkout(tmp_path):
    printed_by("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("cordon_*.deb")
    depends = printed_by("dpkg-deb", "--field", package, "Depends")
    assert "libseccomp" in depends and "python3" in depends
    recommends = printed_by("dpkg-deb", "--field", package, "Recommends").split(", ")
    listing = f'source {ROOT}/scripts/setup.sh; printf "%s\\n" "${{SANDBOX_PACKAGES[@]}}"'
    installed_by_run = printed_by("bash", "-c", listing).replace("|", " | ").splitlines()
    assert "fonts-noto-cjk" in installed_by_run
    assert [name.strip() for name in recommends] == installed_by_run
    printed_by("dpkg-deb", "--extract", package, tmp_path / "root")
    check_installation(tmp_path / "root/usr")


@release_only
def test_the_binary_is_hardened():
    shown = printed_by("readelf", "--wide", "--segments", "--dynamic", "--dyn-syms", BINARY)
    assert [name for name, sign in HARDENING.items() if not re.search(sign, shown)] == []


def test_the_man_page_agrees_with_help():
    page = (ROOT / "docs/cordon.1").read_text().replace("\\-", "-")
    sections = dict(re.findall(r"^\.SS cordon (\w+)(.*?)(?=^\.S[SH])", page, re.M | re.S))
    summaries = dict(re.findall(r"^  (\w+) +(.*)", printed_by(BINARY, "--help"), re.M))
    assert sections.keys() == summaries.keys()
    for command, summary in summaries.items():
        assert summary in sections[command]
        section = sections["serve" if command == "doctor" else command]
        documented = re.findall(r'^\.BI? (--\S+)(?: "(.*)")?\n(.*)\.$', section, re.M)
        told = re.findall(r"^  (--\S+)(.*)\n +(.*)", printed_by(BINARY, command, "--help"), re.M)
        assert documented == told, command


def test_every_file_of_deploy_that_a_remedy_or_the_manual_names_exists():
    texts = (ROOT / "service/host/isolation.c", ROOT / "docs/deployment.md")
    named = {path for text in texts for path in re.findall(r"deploy/[\w/.]*\w", text.read_text())}
    assert len(named) > 3
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_alerts_use_metrics_that_the_service_has(client):
    alerts = (ROOT / "deploy/prometheus/alerts.yml").read_text()
    used = set(re.findall(r"cordon_\w+(?:\{.*?\})?", alerts))
    samples = client.metrics()
    assert used and used <= {*samples, *(sample.split("{")[0] for sample in samples)}

"""Certificates for the tests' own servers."""

import ipaddress
import subprocess


def issue_certificate(directory, name, *options):
    """Returns the paths of a certificate and of its key. `options` are openssl's."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    files = ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
    subprocess.run([*words.split(), *files, *options], check=True, capture_output=True)
    return certificate, key


def make_certificate(directory, name, host="127.0.0.1", *options):
    """The same, self-signed and for `host`."""
    try:
        alternative = f"IP:{ipaddress.ip_address(host)}"
    except ValueError:
        alternative = f"DNS:{host}"
    certificate, key = issue_certificate(
        directory, name, "-addext", f"subjectAltName={alternative}", *options
    )
    key.chmod(0o644)  # The service may run as another user.
    return certificate, key

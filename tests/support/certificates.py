"""Self-signed certificates for the tests' own servers."""

import ipaddress
import subprocess


def make_certificate(directory, name, host="127.0.0.1"):
    """Returns the paths of a certificate for `host`, and of its key."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    try:
        alternative = f"IP:{ipaddress.ip_address(host)}"
    except ValueError:
        alternative = f"DNS:{host}"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subject = ["-subj", "/CN=test", "-addext", f"subjectAltName={alternative}"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*words.split(), *subject, *files], check=True, capture_output=True)
    key.chmod(0o644)  # The service may run as another user.
    return certificate, key

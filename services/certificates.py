"""Makes a throw-away certificate authority, and a certificate for this machine."""

from dataclasses import dataclass
from pathlib import Path

from common import HOST, quietly, require

CONFIG = f"""
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
basicConstraints = CA:FALSE
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
authorityKeyIdentifier = keyid
subjectAltName = DNS:localhost, IP:{HOST}
"""


@dataclass(frozen=True)
class Certificates:
    ca_file: Path
    key_and_certificate: str


def make(folder: Path) -> Certificates:
    """Leaves only `ca.pem` in `folder`."""
    work = folder / "certificates"
    work.mkdir(mode=0o700)
    (work / "config").write_text(CONFIG)
    key = "-config config -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -pkeyopt ec_param_enc:named_curve -nodes"
    for step in [
        f"req -x509 {key} -extensions ca -subj /CN=tidewatch-test-ca -days 365 -keyout ca.key -out ca.pem",
        f"req -new {key} -subj /CN=localhost -keyout key -out request",
        "x509 -req -in request -CA ca.pem -CAkey ca.key -set_serial 2 -days 365 -extfile config -extensions server -out cert",
    ]:
        quietly([require("openssl", "OpenSSL"), *step.split()], cwd=work)
    made = Certificates((work / "ca.pem").rename(folder / "ca.pem"), (work / "key").read_text() + (work / "cert").read_text())
    for path in work.iterdir():
        path.unlink()
    work.rmdir()
    return made

"""Sets up one Kafka node, which is both broker and controller."""

import base64
import secrets
from pathlib import Path

import build
from certificates import Certificates
from common import HOST, USER, Command, quietly, write_pairs
from ports import free_port
from server import Server

SETTINGS: dict[str, object] = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,MUTUAL_SSL:SSL,SASL_SSL:SASL_SSL",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 2,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "group.initial.rebalance.delay.ms": 0,
    "broker.heartbeat.interval.ms": 250,
    "controller.quorum.election.timeout.ms": 250,
    # Tests wait for compaction, for deletion, and for transactions to time out.
    "log.cleaner.backoff.ms": 250,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 500,
    "log.segment.delete.delay.ms": 1_000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
}
LOGGING = [
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
]
# Has only the rights that a test gives it.
GUEST = "guest"
SCRAM = ["SCRAM-SHA-256", "SCRAM-SHA-512"]


def _security(folder: Path, certificates: Certificates, password: str) -> dict[str, object]:
    (folder / "server.pem").write_text(certificates.key_and_certificate)
    modules = "org.apache.kafka.common.security"
    logins = {name.lower(): f"{modules}.scram.ScramLoginModule required;" for name in SCRAM}
    logins["plain"] = f'{modules}.plain.PlainLoginModule required user_{USER}="{password}" user_{GUEST}="{password}";'
    # Kafka's validator for development takes an unsigned token, and checks its subject, its times and its scope.
    claims = 'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"'
    logins["oauthbearer"] = f"{modules}.oauthbearer.OAuthBearerLoginModule required {claims};"
    return {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:ANONYMOUS;User:{USER};User:CN=localhost",
        "create.topic.policy.class.name": "SegmentPolicy",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "sasl.enabled.mechanisms": ",".join(["PLAIN", *SCRAM, "OAUTHBEARER"]),
        # With any such limit, a connection lasts only as long as its token.
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
        # This listener asks for a client's certificate.
        "listener.name.mutual_ssl.ssl.client.auth": "required",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates.ca_file,
        **{f"listener.name.sasl_ssl.{name}.sasl.jaas.config": login for name, login in logins.items()},
    }


def create(folder: Path, certificates: Certificates | None, port: int | None = None, optimise: bool = False) -> Server:
    """Without `certificates` it is a private broker: it has only the plain listener, and expects to be killed."""
    folder.mkdir(mode=0o700)
    controller = f"{HOST}:{free_port()}"
    listeners = {"PLAINTEXT": f"{HOST}:{port or free_port()}"}
    facts: dict[str, object] = {"address": listeners["PLAINTEXT"]}
    settings = dict(SETTINGS)
    users = []
    if certificates:
        password = secrets.token_hex(16)
        listeners |= {name: f"{HOST}:{free_port()}" for name in ["SSL", "MUTUAL_SSL", "SASL_SSL"]}
        facts |= {"tls_address": listeners["SSL"], "sasl_address": listeners["SASL_SSL"]}
        facts |= {"mutual_tls_address": listeners["MUTUAL_SSL"], "certificate_file": folder / "server.pem"}
        facts |= {"ca_file": certificates.ca_file, "user": USER, "password": password}
        settings |= _security(folder, certificates, password)
        users = [f"--add-scram={name}=[name={USER},password={password}]" for name in SCRAM]
    # A restart waits for the old session to end. The shared broker must instead outlast stalls of a busy machine.
    settings["broker.session.timeout.ms"] = 60_000 if certificates else 3_000
    urls = ",".join(f"{name}://{address}" for name, address in {**listeners, "CONTROLLER": controller}.items())
    settings |= {"listeners": urls, "advertised.listeners": urls, "controller.quorum.bootstrap.servers": controller}
    settings["log.dirs"] = folder / "data"
    config = folder / "server.properties"
    write_pairs(config, settings)
    write_pairs(folder / "facts", facts)

    # The codecs unpack native libraries into the temporary folder, and a kill would leave them there.
    options = ["-Xms128m", "-Xmx1g" if optimise else "-Xmx512m", f"-Djava.io.tmpdir={folder}", *LOGGING]
    cluster = base64.urlsafe_b64encode(b"\x01" + secrets.token_bytes(15)).decode().rstrip("=")
    version = build.KAFKA if certificates else build.KAFKA_TO_KILL
    storage_tool = [*build.java(*options, version=version), "kafka.tools.StorageTool"]
    quietly([*storage_tool, "format", "--standalone", "-t", cluster, "-c", config, *users])
    broker: Command = [*build.java(*options, optimise=optimise, version=version), "kafka.Kafka", config]
    return Server(folder, broker, "Kafka Server started", cwd=folder)


def client(address: str, *arguments: str) -> list[str]:
    """Returns the command that runs java/Client.java."""
    return [*build.java("-Dorg.slf4j.simpleLogger.defaultLogLevel=error"), "Client", address, *arguments]

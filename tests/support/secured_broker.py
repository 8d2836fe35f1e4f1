"""A broker with ACLs on, a topic policy, a listener for each protocol, and new certificates."""

import shlex

from support.broker import SCRIPT, LocalBroker, free_ports
from support.tokens import SCOPE

USER, PASSWORD, KEY_PASSWORD = "ada", "pw-7c1e5b90-sasl", "pw-41d9a7f3-key"
_STORE_PASSWORD = "of-the-stores"
_PROTOCOLS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_PLAINTEXT", "BOTH": "SASL_SSL"}
_MODULES = "org.apache.kafka.common.security"
_NEW_KEY = "openssl req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"


class SecuredBroker(LocalBroker):
    def __init__(self, folder):
        logins = [f"SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        super().__init__(folder, KAFKA_FORMAT=" ".join(f"--add-scram {each}" for each in logins))
        self.folder = folder
        taken = {self.address, self.controller}
        free = [a for port in free_ports(6) if (a := f"127.0.0.1:{port}") not in taken]
        self.listeners = {"PLAINTEXT": self.address} | dict(zip(_PROTOCOLS, free, strict=False))

    def set_up(self):
        self._make_certificates()
        self.run("tool", "javac", "-proc:none", "-d", "classes", SCRIPT.with_name("Policy.java"))
        self.configure(self._properties())
        self.run("start")

    def trust(self, protocol="SSL"):
        return {"security_protocol": protocol, "ssl_cafile": str(self.folder / "ca.pem")}

    def identity(self, name):
        return self.trust() | {
            "ssl_certfile": str(self.folder / f"{name}.pem"),
            "ssl_keyfile": str(self.folder / f"{name}.key"),
            "ssl_password": KEY_PASSWORD,
        }

    def login(self, mechanism, tls=True):
        return (self.trust("SASL_SSL") if tls else {"security_protocol": "SASL_PLAINTEXT"}) | {
            "sasl_mechanism": mechanism,
            "sasl_plain_username": USER,
            "sasl_plain_password": PASSWORD,
        }

    @staticmethod
    def token_login(file):
        """For the listener LOGIN, as whoever the token in the file names."""
        return {
            "security_protocol": "SASL_PLAINTEXT",
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauth_token_file": str(file),
        }

    def _tool(self, command):
        self.run("tool", *shlex.split(command))

    def _make_certificates(self):
        signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
        for name, options in {
            "ca": "-noenc",
            "broker": f"-noenc {signed} -addext subjectAltName=IP:127.0.0.1",
            "client": f"-passout pass:{KEY_PASSWORD} {signed}",
            "stranger": f"-passout pass:{KEY_PASSWORD}",
        }.items():
            self._tool(f"{_NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.pem {options}")
        self._tool(
            "openssl pkcs12 -export -in broker.pem -inkey broker.key -out keys.p12"
            f" -passout pass:{_STORE_PASSWORD}"
        )
        self._tool(
            "keytool -importcert -noprompt -file ca.pem -keystore trusted.p12 -storetype PKCS12"
            f" -storepass {_STORE_PASSWORD}"
        )

    def _properties(self):
        protocols = {"PLAINTEXT": "PLAINTEXT"} | _PROTOCOLS
        lines = {
            "listeners": ",".join(f"{name}://{at}" for name, at in self.listeners.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.login.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,OAUTHBEARER",
            "listener.name.both.oauthbearer.connections.max.reauth.ms": 2000,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "create.topic.policy.class.name": "Policy",
            "super.users": f"User:ANONYMOUS;User:{USER};User:CN=client",
        }
        for store, file in (("keystore", "keys.p12"), ("truststore", "trusted.p12")):
            lines[f"ssl.{store}.location"] = self.folder / file
            lines[f"ssl.{store}.type"] = "PKCS12"
            lines[f"ssl.{store}.password"] = _STORE_PASSWORD
        for listener in ("login", "both"):
            for mechanism, module in {
                "plain": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
                "scram-sha-256": "scram.ScramLoginModule required",
                "scram-sha-512": "scram.ScramLoginModule required",
                "oauthbearer": "oauthbearer.OAuthBearerLoginModule required"
                ' unsecuredLoginStringClaim_sub="broker"'
                f' unsecuredValidatorRequiredScope="{SCOPE}"',
            }.items():
                name = f"listener.name.{listener}.{mechanism}.sasl.jaas.config"
                lines[name] = f"{_MODULES}.{module};"
        return "\n".join(f"{name}={value}" for name, value in lines.items())

"""The rights of each role, as the manual gives them, and granting them on a broker."""

import json
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourcePatternFilter,
    ResourceType,
)
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.settings import load_settings
from askwise.service.transports import connect
from support.data import ROOT
from support.tokens import unsigned_token
from support.transports import until

_PAGE = (ROOT / "docs/guide/security.md").read_text()


class Right(NamedTuple):
    role: str
    operation: str
    kind: str
    name: str

    def on(self, stream):
        return self.name.replace("tickets.", f"{stream}.")


def in_the_table(heading="runs"):
    """Of the table whose second column has this heading."""
    rights, role = [], None
    for row in re.search(rf"\| login \| {heading} .*\n.*\n((?:\|.*\n)+)", _PAGE)[1].splitlines():
        login, _, operation, topics, groups = (cell.strip() for cell in row.split("|")[1:-1])
        role = login.strip("`") or role
        for kind, cell in (("topic", topics), ("group", groups)):
            rights += [Right(role, operation, kind, name) for name in re.findall("`(.+?)`", cell)]
    return rights


def in_the_commands():
    rights = []
    for line in re.findall(r"^allow User:(.*)", _PAGE.replace("\\\n", ""), re.MULTILINE):
        role, _, operation, *rest = shlex.split(line.replace("$S", "tickets"))
        for flag, name in zip(rest[::2], rest[1::2], strict=True):
            rights.append(Right(role, operation, flag.removeprefix("--"), name))
    return rights


def grant(admin, rights, stream):
    """To logins named `STREAM-ROLE`, so that no test has a right from another."""
    acls = [
        ACL(
            f"User:{stream}-{right.role}",
            "*",
            ACLOperation[re.sub("(?<=.)(?=[A-Z])", "_", right.operation).upper()],
            ACLPermissionType.ALLOW,
            ResourcePattern(ResourceType[right.kind.upper()], right.on(stream)),
        )
        for right in rights
    ]
    if acls:
        before = _count(admin)
        assert not admin.create_acls(acls)["failed"]
        until(lambda: _count(admin) == before + len(acls))


def _count(admin):
    anything = ResourcePatternFilter(ResourceType.ANY, None, ACLResourcePatternType.ANY)
    every = ACLFilter(None, None, ACLOperation.ANY, ACLPermissionType.ANY, anything)
    return len(admin.describe_acls(every)[0])


class Site:
    """A stream as its administrator sees it, and the logins of its roles."""

    def __init__(self, broker, admin, stream, folder):
        self.stream, self.topics, self.name = stream, stream.topics, stream.topics.stream
        self.file = folder / "rows.csv"
        lines = [f"t{n},ticket number {n} is broken again,{n % 2},{1 - n % 2}\n" for n in range(20)]
        self.file.write_text("id,text,bug,billing\n" + "".join(lines))
        self._broker, self._admin, self._folder = broker, admin, folder

    def grant(self, rights):
        grant(self._admin, rights, self.name)

    def flags(self, role):
        token, config = self._folder / f"{role}.token", self._folder / f"{role}.toml"
        token.write_text(unsigned_token(f"{self.name}-{role}"))
        settings = {"name": self.name, "broker": self._broker.listeners["LOGIN"]}
        settings |= {f"kafka.{k}": v for k, v in self._broker.token_login(token).items()}
        config.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))
        return ["--config", str(config)]

    def connect(self, role):
        return connect(load_settings(Path(self.flags(role)[1])))

    def run(self, role, *arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), *self.flags(role)])
        assert result.exit_code == 0, (result.output, result.exception)
        return result

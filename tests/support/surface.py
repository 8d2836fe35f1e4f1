"""What a program may rely on, as one fact a line.

At a release, `PYTHONPATH=tests python -m support.surface` prints the list to hold it to.
"""

import ast
import inspect
import pkgutil
import textwrap
from importlib import import_module
from typing import get_args
from unittest.mock import Mock

import typer
from pydantic import BaseModel

from askwise.cli.main import app
from askwise.service.messages import schemas
from askwise.service.oracles.call.metrics import CallMetrics
from askwise.service.oracles.web import web_app
from askwise.service.oracles.web.forms import AnswersForm, LeaseForm
from askwise.service.settings import Settings
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.routes import worker_app

PARTS = ("cli", "evaluation", "models", "service", "strategies")

# In no `__all__` of 0.1.0, but its public classes cannot be used without them.
NEEDED = (
    "askwise.service.settings:Settings",
    "askwise.service.settings:load_settings",
    "askwise.service.topics:Topics",
    "askwise.service.transports:connect",
)
PROTOCOLS = ("__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")


def module_names():
    for part in PARTS:
        package = import_module(f"askwise.{part}")
        yield package.__name__
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        yield from (each.name for each in found if not each.name.endswith("__main__"))


def public_names():
    """Each as MODULE:NAME."""
    return [
        f"{module}:{name}"
        for module in module_names()
        for name in getattr(import_module(module), "__all__", ())
    ]


def python_facts(names):
    for name in names:
        try:
            value = pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            continue
        yield f"name {name}"
        if inspect.isclass(value):
            yield from _class_facts(name, value)
        elif inspect.isfunction(value):
            yield from _call_facts(name, value)


def _class_facts(name, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("askwise.")]
    if issubclass(cls, BaseException):
        yield from (f"base {name} {base.__name__}" for base in cls.__mro__[1:-1])
    elif not issubclass(cls, BaseModel):
        yield from _call_facts(name, cls)
    for member in {member for base in own for member in _members(base)}:
        if (member.startswith("_") and member not in PROTOCOLS) or member == "model_config":
            continue
        yield f"member {name}.{member}"
        if inspect.isroutine(method := getattr(cls, member, None)):
            yield from _call_facts(f"{name}.{member}", method)


def _members(cls):
    yield from vars(cls)
    yield from inspect.get_annotations(cls)
    if cls is Settings:
        yield from _recorded_settings()
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                yield node.attr


def _call_facts(name, function):
    yield f"call {name}"
    parameters = inspect.signature(function).parameters.values()
    for place, each in enumerate(each for each in parameters if each.name != "self"):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"parameter {name} {each.kind.description}"
            continue
        if each.kind is not each.KEYWORD_ONLY:
            yield f"parameter {name} {each.name} at {place}"
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"parameter {name} {each.name} by keyword"
        if each.default is each.empty:
            yield f"required {name} {each.name}"


def _recorded_settings():
    """Those that `Settings` takes and gives by their flat names, though it keeps them apart."""
    recorded = dict(Settings().stream_config)
    return [
        key for key, value in recorded.items() if getattr(Settings(**{key: value}), key) == value
    ]


def setting_facts(model=Settings, section=""):
    if model is Settings:
        yield from (f"setting {key}" for key in _recorded_settings())
    for key, field in model.model_fields.items():
        yield f"setting {section}{key}"
        for kind in (field.annotation, *get_args(field.annotation)):
            if inspect.isclass(kind) and issubclass(kind, BaseModel):
                yield from setting_facts(kind, f"{section}{key}.")


def command_facts(command=None, name="askwise"):
    command = command or typer.main.get_command(app)
    yield f"command {name}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield from (f"command {name} argument {place}" for place in range(len(arguments)))
    for option in (each for each in command.params if each not in arguments):
        value = "" if option.is_flag else " VALUE"
        for flag in (*option.opts, *option.secondary_opts):
            yield f"command {name} {flag}{value}"
            if option.multiple:
                yield f"command {name} {flag}{value} repeated"
    for word, inner in getattr(command, "commands", {}).items():
        yield from command_facts(inner, f"{name} {word}")


def route_facts():
    servers = {
        "worker": worker_app(Settings(), Metrics(), Mock(), Mock()),
        "page": web_app(Mock(), Settings()),
        "call": CallMetrics().app(),
    }
    for name, server in servers.items():
        for path, methods in server.openapi()["paths"].items():
            yield from (f"route {name} {method.upper()} {path}" for method in methods)
        for route in server.routes:
            if not getattr(route, "include_in_schema", True):
                yield from (f"route {name} {method} {route.path}" for method in route.methods)


def message_facts():
    forms = {"/api/lease": LeaseForm, "/api/answers": AnswersForm}
    every = schemas() | {path: form.model_json_schema() for path, form in forms.items()}
    for name, schema in every.items():
        yield from (f"message {name} {path}" for path in _paths(schema, schema.get("$defs"), ""))


def _paths(schema, definitions, path):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    for field, inner in schema.get("properties", {}).items():
        yield f"{path}.{field}"
        yield from _paths(inner, definitions, f"{path}.{field}")
    for inner in schema.get("anyOf", ()):
        yield from _paths(inner, definitions, path)
    if "items" in schema:
        yield from _paths(schema["items"], definitions, f"{path}[]")


def metric_facts():
    for registry in (Metrics().registry, CallMetrics().registry):
        # A metric that has no series yet shows its labels nowhere else.
        for name, collector in registry._names_to_collectors.items():
            if name.startswith("askwise_") and not name.endswith("_created"):
                yield f"metric {name} {type(collector).__name__}"
                labels = getattr(collector, "_labelnames", ())
                yield from (f"metric {name} label {label}" for label in labels)
        for sample in (sample for family in registry.collect() for sample in family.samples):
            for label, value in sample.labels.items():
                if label != "le":
                    yield f"metric {sample.name} label {label} = {value}"


def facts(names):
    others = (setting_facts, command_facts, route_facts, message_facts, metric_facts)
    return {*python_facts(names), *(fact for kind in others for fact in kind())}


if __name__ == "__main__":
    print(*sorted(facts([*public_names(), *NEEDED])), sep="\n")

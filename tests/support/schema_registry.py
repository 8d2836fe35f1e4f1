"""A Schema Registry on loopback, which Confluent's own serializers can register with.

with schema_registry() as registry:
    serialize = registry.avro(TICKET)
    stream.send(serialize({"id": "t-1", "text": "It crashes"}))
    stream.worker(schema_registry=registry.url)
"""

import json
import threading
import uuid
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

TICKET = {
    "type": "record",
    "name": "Ticket",
    "fields": [{"name": "id", "type": "string"}, {"name": "text", "type": "string"}],
}


class MockRegistry:
    def __init__(self, url):
        self.url, self.schemas, self.subjects = url, [], {}
        self.status = None  # answers every request with this
        self.authorization = None  # the header that it demands
        self.requests = 0
        self.fault = lambda path, query: None  # may give a reply in place of the right one
        self.associated = []  # the subjects that are associated with every topic
        self.client = SchemaRegistryClient({"url": url})

    def demand_login(self, username, password):
        self.authorization = "Basic " + b64encode(f"{username}:{password}".encode()).decode()

    def avro(self, schema, topic="tickets", **conf):
        """A function from a record to its bytes. So are the next two."""
        schema = json.dumps(schema) if isinstance(schema, dict | list) else schema
        return _bound(AvroSerializer(self.client, schema, conf=conf), topic)

    def json(self, schema, topic="tickets"):
        return _bound(JSONSerializer(json.dumps(schema), self.client), topic)

    def protobuf(self, message_class, topic="tickets"):
        return _bound(ProtobufSerializer(message_class, self.client), topic)

    def reply(self, path, query, body):
        match path:
            case ["schemas", "guids", guid]:
                for each in self.schemas:
                    if guid == each["guid"]:
                        return 200, _formatted(each, query)
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["schemas", "ids", id_, *versions]:
                if not (found := self._by_id(int(id_), *query.get("subject", []))):
                    return 404, {"error_code": 40403, "message": "Schema not found"}
                if versions:
                    return 200, [{"subject": found["subject"], "version": found["version"]}]
                return 200, _formatted(found, query)
            case ["associations", *_] if self.associated:
                return 200, [{"subject": subject} for subject in self.associated]
            case ["subjects", subject, "versions"] if body:
                self._register(subject, body)
                return self.reply(["subjects", subject], query, body)
            case ["subjects", subject] if body:
                for each in self.subjects.get(subject, []):
                    if each["schema"] == body["schema"]:
                        return 200, each
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", subject, "versions", version]:
                for each in reversed(self.subjects.get(subject, [])):
                    if version in ("latest", str(each["version"])):
                        return 200, _formatted(each, query)
                return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _by_id(self, id_, subject=None):
        """As Confluent's: the subject in the default context, in any other, then any subject."""
        every = [each for each in self.schemas if each["id"] == id_]
        found = [each for each in every if each["subject"] == subject]
        found += [each for each in every if each["subject"].endswith(f":{subject}")]
        found += [each for each in every if not _context(each["subject"])]
        return found[0] if found else None

    def _register(self, subject, body):
        """Each context counts its own ids."""
        versions = self.subjects.setdefault(subject, [])
        if all(each["schema"] != body["schema"] for each in versions):
            id_ = 1 + sum(_context(each["subject"]) == _context(subject) for each in self.schemas)
            place = {"subject": subject, "version": len(versions) + 1}
            versions.append(body | place | {"id": id_, "guid": str(uuid.uuid4())})
            self.schemas.append(versions[-1])


def _context(subject):
    return subject.rpartition(":")[0]


def _formatted(schema, query):
    """Like the real one, it names no type for Avro, and gives Protobuf as source unless asked."""
    if schema.get("schemaType") == "PROTOBUF" and query.get("format") != ["serialized"]:
        return schema | {"schema": 'syntax = "proto3";'}
    return {key: value for key, value in schema.items() if (key, value) != ("schemaType", "AVRO")}


def _bound(serializer, topic):
    def serialize(value, headers=None):
        return serializer(value, SerializationContext(topic, MessageField.VALUE, headers))

    return serialize


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.server.registry, urlsplit(self.path)
        registry.requests += 1
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        login = self.headers.get("Authorization")
        if registry.status:
            status, reply = registry.status, {"error_code": registry.status, "message": "away"}
        elif registry.authorization not in (None, login):
            status, reply = 401, {"error_code": 401, "message": f"Unauthorized: {login}"}
        else:
            path = [unquote(part) for part in url.path.strip("/").split("/")]
            query = parse_qs(url.query)
            status, reply = registry.fault(path, query) or registry.reply(path, query, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def schema_registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.registry = MockRegistry(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.registry
        finally:
            server.shutdown()

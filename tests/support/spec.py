"""Checks the service's answers against openapi.yaml."""

import functools
import re

import yaml
from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from support.shared import ROOT

METHODS = ("get", "put", "post", "delete")


@functools.cache
def document():
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return yaml.load((ROOT / "openapi.yaml").read_text(), loader)


def resolve(node):
    """Follows a $ref, if the node is one."""
    while "$ref" in node:
        parts = node["$ref"].split("/")[1:]
        node = functools.reduce(lambda parent, part: parent[part], parts, document())
    return node


@functools.cache
def operations():
    """{(METHOD, path template): operation}"""
    return {
        (method.upper(), template): item[method]
        for template, item in document()["paths"].items()
        for method in METHODS
        if method in item
    }


def find_operation(method, path):
    for (known_method, template), operation in operations().items():
        pattern = re.sub(r"\{\w+\}", "[^/]+", template.replace("{path}", ".+"))
        if method == known_method and re.fullmatch(pattern, path):
            return operation
    return None


@functools.cache
def validator(reference):
    registry = Registry().with_resource("spec", DRAFT202012.create_resource(document()))
    return Draft202012Validator({"$ref": f"spec{reference}"}, registry=registry)


def check_value(value, reference):
    """Fails unless the value fits a schema such as "#/components/schemas/Job"."""
    faults = [
        f"{fault.json_path}: {fault.message[:300]}"
        for fault in validator(reference).iter_errors(value)
    ]
    assert not faults, f"not a {reference} of openapi.yaml: {faults}"


def check_answer(method, path, answer):
    """Fails if the spec describes this request and does not allow this answer to it."""
    operation = find_operation(method, path)
    if not operation:
        return
    where = f"{method} {path} answered {answer.status} {answer.media_type}"
    responses = operation["responses"]
    assert str(answer.status) in responses, f"{where}, off the spec: {answer.body[:300]}"
    content = resolve(responses[str(answer.status)]).get("content", {})
    if "*/*" in content or not (content or answer.body):
        return
    assert answer.media_type in content, f"{where}, and openapi.yaml has {list(content)}"
    if answer.media_type.endswith("json"):
        check_value(answer.json, content[answer.media_type]["schema"]["$ref"])

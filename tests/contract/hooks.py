"""Loaded by Schemathesis, in its own Python."""

import schemathesis
from schemathesis.specs.openapi.checks import negative_data_rejection


@schemathesis.check
def invalid_request_is_refused(context, response, case):
    """With ?language= the body is a raw program, and so any text is a valid one."""
    if "language" not in (case.query or {}):
        negative_data_rejection(context, response, case)


@schemathesis.hook
def before_call(context, case, options):
    """A JSON request with ?language= is refused as a slip, which would waste most valid ones."""
    if case.meta and case.meta.generation.mode.is_positive and isinstance(case.body, dict):
        (case.query or {}).pop("language", None)


@schemathesis.hook
def before_load_schema(context, document):
    """A field that is null is absent, even an unknown one. openapi.yaml says so only in words,
    since code generators would make a map of each object that said it in its schema."""
    for schema in document["components"]["schemas"].values():
        for keyword in ("additionalProperties", "unevaluatedProperties"):
            if schema.get(keyword) is False:
                schema[keyword] = {"type": "null"}

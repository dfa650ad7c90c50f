import pytest

from perdure.core.errors import UsageError
from perdure.llm import answer_schemas


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"n": {"type": "int"}}}, r"at \$.properties.n.type"),
        ({"pattern": "("}, "regex"),
        ({"$schema": ["a"]}, "must be an address"),
        ({"properties": {"n": {"items": {"$ref": "#/$defs/gone"}}}}, "refers to #/.defs/gone"),
        ({"$ref": "other.json"}, "refers to other.json"),
        ({"required": ["n"], "$ref": "#/required/n"}, "refers to #/required/n"),
        ({"type": "object", "$ref": "#/type"}, "refers to #/type"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused_with_the_place(schema, cause):
    with pytest.raises(UsageError, match=cause):
        answer_schemas.require_valid(schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}},
        {"items": {"anyOf": [{"type": "integer"}, {"$ref": "#"}]}, "type": "array"},
        {"items": {"type": "integer", "properties": {"$ref": True}}, "examples": [{"$ref": "data"}]},
        {"items": {"$ref": "http://json-schema.org/draft-07/schema#/definitions/nonNegativeInteger"}},
        {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "integer"}]},
    ],
)
def test_a_sound_schema_tells_answers_apart(schema):
    assert answer_schemas.mismatch("[1]", schema) == ""
    assert "does not meet its schema" in answer_schemas.mismatch('["a"]', schema)

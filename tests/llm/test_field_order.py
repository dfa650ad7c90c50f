from perdure.llm.field_order import in_required_order


def test_fields_come_in_the_required_order_at_every_depth():
    entry = {"properties": {"id": {}, "text": {}, "quote": {}}, "required": ["quote", "text", "absent"]}
    schema = {"properties": {"facts": {"items": entry}, "failed": {}}, "required": ["failed", "facts"]}
    ordered = in_required_order(schema)
    assert ordered == schema
    assert list(ordered["properties"]) == ["failed", "facts"]
    assert list(ordered["properties"]["facts"]["items"]["properties"]) == ["quote", "text", "id"]

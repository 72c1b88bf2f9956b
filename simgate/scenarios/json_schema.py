"""The JSON Schema of a scenario's file, for editors."""

from typing import Any

from simgate.faults.base import EVENTS, Fault, Quantity
from simgate.faults.catalogue import Catalogue
from simgate.faults.content import PartShape
from simgate.scenarios import shapes
from simgate.scenarios.schema import Scenario
from simgate.scenarios.values import NORMAL_KEYS

Schema = dict[str, Any]


def published_schema(catalogue: Catalogue) -> Schema:
    schema, faults = Scenario.model_json_schema(), {}
    for name in catalogue.named:
        fault = catalogue[name]
        one = _shared(schema["$defs"], name, _fault(fault, schema["$defs"]))
        faults[name] = {"description": fault.summary(), "anyOf": [one, {"type": "array", "items": one}]}
    schema["properties"]["faults"] = _mapping(faults)
    any_number = _value(Quantity("", -1e300, 1e300))
    schema["properties"]["parameters"] = {"type": "object", "additionalProperties": any_number}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def _shared(definitions: Schema, name: str, schema: Schema) -> Schema:
    definitions[name] = schema
    return {"$ref": f"#/$defs/{name}"}


def _mapping(properties: Schema, **more: object) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def _fault(fault: type[Fault], definitions: Schema) -> Schema:
    keys: Schema = {"target": {"type": "string"}}
    for key, quantity in fault.all_quantities().items():
        name = f"from_{quantity.low:g}_to_{quantity.high:g}{'_measured' * bool(quantity.measured)}"
        keys[key] = _shared(definitions, name, _value(quantity)) | {"description": quantity.meaning}
    keys |= shapes.SCHEMA if fault is PartShape else {}
    keys |= {} if fault.sets_start else {"after": {"enum": list(EVENTS)}}
    return _mapping(keys, required=[key for key, quantity in fault.quantities.items() if quantity.required])


def _value(quantity: Quantity) -> Schema:
    number = {"type": "number", "minimum": quantity.low, "maximum": quantity.high}
    positive, pair = {"type": "number", "exclusiveMinimum": 0}, {"minItems": 2, "maxItems": 2}
    lengths = {"uniform": pair, "log_uniform": pair, "choice": {"minItems": 1}}
    forms = {form: {"type": "array", "items": number, **length} for form, length in lengths.items()}
    forms["normal"] = _mapping(dict.fromkeys(NORMAL_KEYS, number) | {"std": positive}, required=list(NORMAL_KEYS))
    if quantity.measured:
        forms["identified"] = _mapping({"spread": positive}, required=["spread"])
    one_form = _mapping(forms, minProperties=1, maxProperties=1)
    return {"anyOf": [number, one_form, *([{"const": "identified"}] if quantity.measured else [])]}

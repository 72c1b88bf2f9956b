"""Build the JSON Schema of a scenario's file, which editors use for completion and checking."""

from typing import Any

from simgate.faults.base import EVENTS, Fault, Quantity
from simgate.faults.catalogue import Catalogue
from simgate.faults.content import PartShape
from simgate.scenarios import shapes, wordings
from simgate.scenarios.schema import Scenario
from simgate.scenarios.values import NORMAL_KEYS

Schema = dict[str, Any]


def published_schema(catalogue: Catalogue) -> Schema:
    """Return the schema of a scenario, with the keys and valid ranges of every fault in the catalogue."""
    schema = Scenario.model_json_schema()
    definitions = schema["$defs"]
    faults = {}
    for name in catalogue.fault_names:
        fault = catalogue[name]
        entry = _define(definitions, name, _fault_schema(fault, definitions))
        faults[name] = {"description": fault.summary(), "anyOf": [entry, {"type": "array", "items": entry}]}
    schema["properties"]["faults"] = _object_schema(faults)
    one_selector = {"type": "string"}
    schema["properties"]["task"] = {
        "description": "A task, a binding of many tasks, a glob pattern, or a list of those.",
        "anyOf": [one_selector, {"type": "array", "items": one_selector, "minItems": 1}],
    }
    any_value = _value_schema(Quantity("", -1e300, 1e300))
    schema["properties"]["parameters"] = {"type": "object", "additionalProperties": any_value}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def _define(definitions: Schema, name: str, schema: Schema) -> Schema:
    """Add a schema to the shared definitions, and return a reference to it."""
    definitions[name] = schema
    return {"$ref": f"#/$defs/{name}"}


def _object_schema(properties: Schema, **constraints: object) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False, **constraints}


def _fault_schema(fault: type[Fault], definitions: Schema) -> Schema:
    properties: Schema = {"target": {"type": "string"}}
    for key, quantity in fault.all_quantities().items():
        name = f"from_{quantity.low:g}_to_{quantity.high:g}"  # Quantities of one range share a definition.
        if quantity.measured:
            name += "_measured"
        reference = _define(definitions, name, _value_schema(quantity))
        properties[key] = reference | {"description": quantity.meaning}
    if fault is PartShape:
        properties.update(shapes.SCHEMA)
    properties.update(wordings.SCHEMAS.get(fault.name, {}))
    if not fault.sets_start:
        properties["after"] = {"enum": list(EVENTS)}
    required = [key for key, quantity in fault.quantities.items() if quantity.required]
    return _object_schema(properties, required=required)


def _value_schema(quantity: Quantity) -> Schema:
    """Return the schema of a number, or of one distribution, within the quantity's range."""
    number = {"type": "number", "minimum": quantity.low, "maximum": quantity.high}
    positive = {"type": "number", "exclusiveMinimum": 0}
    pair = {"type": "array", "items": number, "minItems": 2, "maxItems": 2}
    normal = dict.fromkeys(NORMAL_KEYS, number) | {"std": positive}
    distributions: Schema = {
        "uniform": pair,
        "log_uniform": pair,
        "choice": {"type": "array", "items": number, "minItems": 1},
        "normal": _object_schema(normal, required=list(NORMAL_KEYS)),
    }
    if quantity.measured:
        distributions["identified"] = _object_schema({"spread": positive}, required=["spread"])
    alternatives = [number, _object_schema(distributions, minProperties=1, maxProperties=1)]
    if quantity.measured:
        alternatives.append({"const": "identified"})
    return {"anyOf": alternatives}

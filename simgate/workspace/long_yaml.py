"""Parse a long YAML text with libyaml, into the nodes that ruamel.yaml would give.

ruamel.yaml still gives each value its meaning by YAML 1.2, in which `no` is a word and `1e-3` a number. Its own parser
is pure Python, and takes up to 25 s for a MiB.
"""

from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any

import yaml as pyyaml
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.resolver import VersionedResolver

_REPARSED_CHARACTERS = 100_000
"""Up to this length, ruamel.yaml has the last word on any text that libyaml refuses."""
_EXCERPT_CHARACTERS = 1000
_LIBYAML = getattr(pyyaml, "CBaseLoader", pyyaml.BaseLoader)  # PyYAML may have been built without it.


class TooLargeError(Exception):
    """A document is nested too deep, or has too many values."""


def compose_all(text: str, max_depth: int, max_values: int) -> list[Node] | None:
    """Return the root of each document, or None if the text may use one of the few forms that libyaml does not know."""
    try:
        return list(_Composer(pyyaml.parse(text, _LIBYAML), max_depth, max_values).documents())
    except pyyaml.MarkedYAMLError as error:
        is_half_an_emoji = "escape code" in str(error.problem)  # JSON writes an emoji as two escapes.
        if len(text) <= _REPARSED_CHARACTERS or is_half_an_emoji:
            return None
        mark = error.problem_mark
        line = "".join(text.splitlines()[mark.line : mark.line + 1]) if mark else ""
        excerpt = line.strip()[:_EXCERPT_CHARACTERS]
        if _is_valid_for_ruamel_alone(excerpt):
            return None
        problem = error.problem
        if mark and line[mark.column : mark.column + 1] == "\t":
            problem = "found character '\\t' that cannot start any token"
        raise MarkedYAMLError(problem=problem, problem_mark=mark) from error
    except pyyaml.YAMLError as error:
        raise YAMLError(str(error)) from error


def _is_valid_for_ruamel_alone(line: str) -> bool:
    try:
        list(YAML(typ="safe", pure=True).parse(line))
    except YAMLError:
        return False
    try:
        list(pyyaml.parse(line, _LIBYAML))
    except pyyaml.YAMLError:
        return True
    return False


class _Composer:
    """Builds ruamel.yaml's nodes from PyYAML's events, and stops as soon as a limit is passed."""

    def __init__(self, events: Iterator[Any], max_depth: int, max_values: int) -> None:
        self._max_depth = max_depth
        self._max_values = max_values
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._counter = count()
        self._resolvers = cache(lambda version: cache(VersionedResolver(version or (1, 2)).resolve))
        self._resolve = self._resolvers(None)

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, pyyaml.DocumentStartEvent):
                self._anchors = {}
                self._counter = count()
                self._resolve = self._resolvers(event.version)
                yield self._node(next(self._events), depth=0)

    def _node(self, event: Any, depth: int) -> Node:
        if depth > self._max_depth or next(self._counter) > self._max_values:
            raise TooLargeError
        if isinstance(event, pyyaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise MarkedYAMLError(problem=f"found undefined alias {event.anchor!r}", problem_mark=event.start_mark)
            return self._anchors[event.anchor]

        node: Node
        tag = None if event.tag == "!" else event.tag
        if isinstance(event, pyyaml.ScalarEvent):
            tag = tag or self._resolve(ScalarNode, event.value, event.implicit)
            node = ScalarNode(tag, event.value, event.start_mark, event.end_mark)
        else:
            node_type = SequenceNode if isinstance(event, pyyaml.SequenceStartEvent) else MappingNode
            node = node_type(tag or self._resolve(node_type, None, True), [], event.start_mark, event.end_mark)
        if event.anchor:
            self._anchors[event.anchor] = node
        if isinstance(node, SequenceNode):
            node.value = self._children(depth + 1)
        elif isinstance(node, MappingNode):
            children = self._children(depth + 1)
            node.value = list(zip(children[::2], children[1::2], strict=True))
        return node

    def _children(self, depth: int) -> list[Node]:
        children = []
        for event in self._events:
            if isinstance(event, pyyaml.CollectionEndEvent):
                break
            children.append(self._node(event, depth))
        return children

"""The types in which the schema is written. Each writes, reads and checks a value."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import timedelta
from functools import cache
from math import isfinite
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from rankfill._base.periods import seconds


class UnknownStateError(Exception):
    """A file holds something that this release has no place for."""


@dataclass
class Store:
    """The arrays of one file, and the sizes that they have shown so far."""

    arrays: Any
    sizes: dict[str, int] = field(default_factory=dict)

    def put(self, array: Any) -> dict[str, str]:
        """Add an array, and return the data that refer to it."""
        self.arrays[key := f"array{len(self.arrays)}"] = np.asarray(array)
        return {"array": key}

    def get(self, data: dict[str, str]) -> Any:
        """Undo `put`."""
        return self.arrays[data["array"]]

    def nested(self, sizes: dict[str, int]) -> "Store":
        """Return a store that starts from these sizes, and keeps further ones to itself."""
        return Store(self.arrays, dict(sizes))


class Type(ABC):
    """`read` raises ValueError, TypeError or KeyError if the data are not of this type."""

    @abstractmethod
    def write(self, value: Any, store: Store) -> Any:
        """Return JSON data, with any array put into the store."""

    @abstractmethod
    def read(self, data: Any, store: Store) -> Any:
        """Undo `write`."""


Fields = dict[str, Type | tuple[str, Type]]
"""By their keys in a file. An attribute with another name is given before its type."""


@dataclass(frozen=True)
class Plain(Type):
    """A value that JSON has."""

    kind: type

    def write(self, value: Any, store: Store) -> Any:
        return self.kind(value)

    def read(self, data: Any, store: Store) -> Any:
        if type(data) is not self.kind:
            raise TypeError(f"{data!r} is no {self.kind.__name__}")
        return data


class Number(Type):
    """A float. JSON lacks three, which are written as "nan", "inf" and "-inf"."""

    def write(self, value: Any, store: Store) -> Any:
        return float(value) if isfinite(value) else str(float(value))

    def read(self, data: Any, store: Store) -> Any:
        return float(data)


@dataclass(frozen=True)
class Array(Type):
    """An entry of the archive. Axes of one name have one size in a whole file."""

    axes: str
    """Their names, with spaces between. One that ends in "?" may be absent."""
    kind: str = "f"

    def write(self, value: Any, store: Store) -> Any:
        return store.put(value) if np.ndim(value) else Number().write(value, store)

    def read(self, data: Any, store: Store) -> Any:
        array = store.get(data) if isinstance(data, dict) else np.float64(data)
        axes = self.axes.split()
        if array.ndim < len(axes):
            axes = [axis for axis in axes if not axis.endswith("?")]
        for axis, size in zip(axes, array.shape, strict=True):
            if store.sizes.setdefault(axis.rstrip("?"), size) != size:
                raise ValueError(f"The sizes of {axis} differ")
        if array.dtype.kind != self.kind:
            raise TypeError(f"An array holds {array.dtype}")
        return array


@dataclass(frozen=True)
class ListOf(Type):
    """Values of one type, which `build` collects. An axis that only they have may differ."""

    item: Type
    build: Callable[[list[Any]], Any] = list

    def write(self, value: Any, store: Store) -> Any:
        return [self.item.write(item, store) for item in value]

    def read(self, data: Any, store: Store) -> Any:
        items = Plain(list).read(data, store)
        return self.build([self.item.read(item, store.nested(store.sizes)) for item in items])


@dataclass(frozen=True)
class Apart(Type):
    """A value whose axes have nothing to do with those of the same name elsewhere."""

    item: Type

    def write(self, value: Any, store: Store) -> Any:
        return self.item.write(value, store)

    def read(self, data: Any, store: Store) -> Any:
        return self.item.read(data, store.nested({}))


@dataclass(frozen=True)
class ByPosition(Type):
    """A dict from whole numbers to values of one type."""

    item: Type

    def write(self, value: Any, store: Store) -> Any:
        return {str(place): self.item.write(item, store) for place, item in value.items()}

    def read(self, data: Any, store: Store) -> Any:
        pairs = Plain(dict).read(data, store).items()
        return {int(place): self.item.read(item, store) for place, item in pairs}


@dataclass(frozen=True)
class OrNull(Type):
    """A value, or None."""

    item: Type

    def write(self, value: Any, store: Store) -> Any:
        return None if value is None else self.item.write(value, store)

    def read(self, data: Any, store: Store) -> Any:
        return None if data is None else self.item.read(data, store)


@dataclass(frozen=True)
class Record(Type):
    """Named values, which `build` takes as keywords."""

    build: Callable[..., Any]
    fields: Fields

    def items(self) -> list[tuple[str, str, Type]]:
        """Return each field's key, attribute and type."""
        return [
            (key, *kind) if isinstance(kind, tuple) else (key, key, kind)
            for key, kind in self.fields.items()
        ]

    def write(self, value: Any, store: Store) -> Any:
        return {key: kind.write(getattr(value, name), store) for key, name, kind in self.items()}

    def read(self, data: Any, store: Store) -> Any:
        if unknown := Plain(dict).read(data, store).keys() - self.fields.keys():
            raise UnknownStateError(", ".join(sorted(unknown)))
        value = self.build(
            **{name: kind.read(data[key], store) for key, name, kind in self.items()}
        )
        # Kernels do not check their indices, so a record says what its axes cannot.
        if not getattr(value, "is_consistent", True):
            raise ValueError(f"The fields of {type(value).__name__} do not fit each other")
        return value


@dataclass(frozen=True)
class OneOf(Type):
    """An instance of one of some dataclasses or their subclasses, under its class's name."""

    bases: tuple[type, ...]

    def write(self, value: Any, store: Store) -> Any:
        return {type(value).__name__: type_of(value.__class__).write(value, store)}

    def read(self, data: Any, store: Store) -> Any:
        [(name, record)], classes = Plain(dict).read(data, store).items(), list(self.bases)
        for candidate in classes:
            if candidate.__name__ == name and is_dataclass(candidate):
                return type_of(candidate).read(record, store)
            classes += candidate.__subclasses__()
        raise UnknownStateError(name)


@cache
def type_of(annotation: Any) -> Type:
    """Return the type that an annotation stands for. A dataclass is a record of its fields.

    An array is annotated with the names of its axes, and a record with "apart" if its are its own.
    """
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated and args[1] == "apart":
        return Apart(type_of(args[0]))
    if origin is Annotated:
        return Array(args[1], np.dtype(get_args(get_args(args[0])[-1])[0]).kind)
    if origin in (Union, UnionType):
        present = tuple(arg for arg in args if arg is not NoneType)
        item = type_of(present[0]) if len(present) == 1 else OneOf(present)
        return OrNull(item) if NoneType in args else item
    if origin is dict:
        return ByPosition(type_of(args[1]))
    if origin in (list, Sequence):
        return ListOf(type_of(args[0]))
    if annotation in (bool, int, float, str):
        return Number() if annotation is float else Plain(annotation)
    if not is_dataclass(annotation):
        return OneOf((annotation,))
    hints: Any = get_type_hints(annotation, include_extras=True)
    types = {each.name: type_of(hints[each.name]) for each in fields(annotation)}
    return Record(annotation, types)  # type: ignore[arg-type]


class Option(Type):
    """Whatever a user may give for an option."""

    def write(self, value: Any, store: Store) -> Any:
        if isinstance(value, timedelta | np.timedelta64):
            # Only a period is a duration, and it means the same as text.
            return f"{seconds(value):f}s"
        value = value.item() if isinstance(value, np.generic) else value
        match value:
            case float() if not isfinite(value):
                return {"number": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case np.random.Generator() | np.random.RandomState():
                # The fit has used it up, and a fitted model draws nothing from it.
                return None
            case list():
                return ListOf(self).write(value, store)
            case Mapping():
                return {"mapping": ListOf(ListOf(self)).write(value.items(), store)}
            case tuple():
                return {"tuple": ListOf(self).write(value, store)}
        array = np.asarray(value)
        if array.dtype != object:
            return Array("").write(array, store)
        if array.ndim != 1:
            raise ValueError(f"Cannot save {value!r}. Give options as numbers, text or arrays.")
        return {"objects": ListOf(self).write(array, store)}

    def read(self, data: Any, store: Store) -> Any:
        match data:
            case list():
                return ListOf(self).read(data, store)
            case {"number": text}:
                return float(text)
            case {"tuple": items}:
                return ListOf(self, tuple).read(items, store)
            case {"mapping": pairs}:
                return dict(ListOf(ListOf(self)).read(pairs, store))
            case {"objects": items}:
                return np.array(ListOf(self).read(items, store), dtype=object)
            case {"array": key}:
                return store.arrays[key]
            case dict():
                raise UnknownStateError(", ".join(data))
        return data

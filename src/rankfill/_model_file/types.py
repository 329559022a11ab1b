"""The types in which the schema is written. Each writes, reads and checks a value."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np


class UnknownStateError(Exception):
    """A file holds something that this release has no place for."""


@dataclass
class Store:
    """The arrays of one file, and the sizes that they have shown so far."""

    arrays: Any
    sizes: dict[str, int] = field(default_factory=dict)


class Type(ABC):
    """`read` raises ValueError, TypeError or KeyError if the data are not of this type."""

    @abstractmethod
    def write(self, value: Any, store: Store) -> Any:
        """Return JSON data, with any array put into the store."""

    @abstractmethod
    def read(self, data: Any, store: Store) -> Any:
        """Undo `write`."""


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
        if np.ndim(value) == 0:
            return Number().write(value, store)
        key = f"array{len(store.arrays)}"
        store.arrays[key] = np.asarray(value)
        return {"array": key}

    def read(self, data: Any, store: Store) -> Any:
        array = store.arrays[data["array"]] if isinstance(data, dict) else np.float64(data)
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
    """Values of one type, which `build` collects."""

    item: Type
    build: Callable[[list[Any]], Any] = list

    def write(self, value: Any, store: Store) -> Any:
        return [self.item.write(item, store) for item in value]

    def read(self, data: Any, store: Store) -> Any:
        return self.build([self.item.read(item, store) for item in Plain(list).read(data, store)])


@dataclass(frozen=True)
class Apart(Type):
    """A value with some axes of its own, so that the items of a list can differ in size."""

    item: Type
    axes: str

    def write(self, value: Any, store: Store) -> Any:
        return self.item.write(value, store)

    def read(self, data: Any, store: Store) -> Any:
        for axis in self.axes.split():
            store.sizes.pop(axis, None)
        return self.item.read(data, store)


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
    fields: Mapping[str, Type | tuple[str, Type]]
    """By their keys in a file. An attribute with another name is given before its type."""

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
        return self.build(**{name: kind.read(data[key], store) for key, name, kind in self.items()})


@dataclass(frozen=True)
class OneOf(Type):
    """One of several records, under its name."""

    records: Mapping[str, Record]

    def write(self, value: Any, store: Store) -> Any:
        name = next(name for name, record in self.records.items() if record.build is type(value))
        return {name: self.records[name].write(value, store)}

    def read(self, data: Any, store: Store) -> Any:
        [(name, fields)] = Plain(dict).read(data, store).items()
        if name not in self.records:
            raise UnknownStateError(name)
        return self.records[name].read(fields, store)


class Option(Type):
    """Whatever a user may give for an option."""

    def write(self, value: Any, store: Store) -> Any:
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

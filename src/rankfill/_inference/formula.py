"""Formulas, which formulaic evaluates once they are known to name only columns and `FUNCTIONS`.

Each column's name is replaced by an alias first. So any name can stand inside a function, and the
code that is checked is the code that runs.
"""

import ast
import difflib
import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rankfill._base.types import Floats

_NUMPY = "log log2 log10 log1p exp sqrt abs square power sin cos minimum maximum".split()  # noqa: SIM905
_FORMULAIC = "C I center scale standardize poly bs cr cc Treatment Sum".split()  # noqa: SIM905
FUNCTIONS = (*_NUMPY, "logit", "offset", *_FORMULAIC)

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)`|\bQ\(\s*(?P<mark>["'])(?P<inside>.*?)(?P=mark)\s*\)|"[^"]*"|'[^']*'"""
    r"|(?<![\w.])(?P<name>[^\W\d][\w.]*)(?![\w.]|\s*(?:\(|=(?!=)))"
)
_ALIAS = re.compile(r"_column(\d+)_")
_SMALL_POWER = re.compile(r"[\d.]+ \*\* \(?-?\d?\d(\.\d+)?\)?")
# It tells the C() that is put around a boolean factor from the user's own.
_MARK = ", levels=(False, True,)"
_WORDS = {"True", "False", "None", "Treatment", "Sum", "np.pi"}
_PLAIN_NODES = (
    *(ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.Load, ast.keyword, ast.Call),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


class _Aliased:
    """Text with an alias in the place of each column."""

    def __init__(self, text: str, names: Sequence[Any]) -> None:
        if not isinstance(text, str):
            raise ValueError(f'The formula {text!r} is not valid. Give text, such as "y ~ x + z".')
        self.columns: list[Any] = []
        self._spellings: list[str] = []
        self._names = {str(name): name for name in names}
        self.text = _TOKEN.sub(self._replaced, text)

    def _replaced(self, match: re.Match[str]) -> str:
        name = match["name"] or match["quoted"] or match["inside"]
        if name is None or (name in _WORDS and name not in self._names):
            return match[0]
        if name not in self._names:
            close = difflib.get_close_matches(name, self._names, 1)
            cure = f"Did you mean {close[0]!r}? " if close else "Check its spelling. "
            raise ValueError(
                f"The formula names {name!r}, which is no column of the table. {cure}A name with "
                "spaces or signs goes in backticks."
            )
        if self._names[name] not in self.columns:
            self.columns.append(self._names[name])
            self._spellings.append(match[0] if match["inside"] else name)
        return f"_column{self.columns.index(self._names[name])}_"

    def named(self, code: str) -> list[Any]:
        """Return the columns in a part of the text."""
        return list(dict.fromkeys(self.columns[int(j)] for j in _ALIAS.findall(code)))

    def spelled(self, code: str) -> str:
        """Put the names back."""
        code = re.sub(rf"\bC\(((?:(?!\bC\().)*?){re.escape(_MARK)}\)", r"\1", code)
        return _ALIAS.sub(lambda match: self._spellings[int(match[1])], code)


def named_columns(formula: str, names: Sequence[Any]) -> list[Any]:
    """Return those of the `names` that a formula, or an expression for an event, has in it."""
    whole = [name for name in names if str(name) == formula]
    return whole or _Aliased(formula, names).columns


class Formula:
    """A parsed formula. Its methods take a mapping from the `columns` to arrays of one length."""

    def __init__(self, text: str, names: Sequence[Any], event: Any = None) -> None:
        import formulaic

        if isinstance(text, str) and (text.count("~") != 1 or "|" in text.split("(")[0]):
            raise ValueError(
                f"The formula {text!r} needs one outcome, a ~ and then its terms, as in "
                '"y ~ x + z".'
            )
        if event is not None and isinstance(text, str):
            named = f"`{event}`" if event in list(names) else f"I({event})"
            text = f"{text} ~ {named}"
        self._aliased = aliased = _Aliased(text, names)
        self.columns, sides = aliased.columns, aliased.text.split("~")
        _refuse_shorthands(aliased, sides[1])
        try:
            parsed = [formulaic.Formula(f"0 + {sides[0]}"), formulaic.Formula(sides[1])]
            parsed += [formulaic.Formula(f"0 + {side}") for side in sides[2:]]
            factors = [f for side in parsed for term in side for f in term.factors]
        except (formulaic.errors.FormulaicError, SyntaxError, AttributeError, KeyError) as error:
            cause = aliased.spelled(str(error).split("\n")[0])
            raise ValueError(
                f'The formula cannot be read: {cause} Write it as in "y ~ x * z + log(w)". For '
                "random effects, name the groups' column in groups= instead."
            ) from None
        for factor in factors:
            self._check(factor.expr)
        self.outcomes = aliased.named(" ".join([sides[0], *sides[2:]]))
        self.labelled = aliased.named(" ".join(re.findall(r"\bC\((_column\d+_)[,)]", sides[1])))
        if len(parsed[0]) != 1 or not aliased.named(sides[0]):
            raise ValueError("The formula needs one outcome before the ~. Give a column there.")
        self._parsed, self._specs = parsed, list[Any]()
        self.names: list[str] = []
        self.terms: list[str] = []
        self.outcome_name = aliased.spelled(sides[0]).strip()
        self.is_outcome_a_column = bool(_ALIAS.fullmatch(sides[0].strip()))

    def _check(self, code: str) -> None:
        for node in ast.walk(ast.parse(code, mode="eval")):
            text = ast.unparse(node)
            if isinstance(node, ast.Name):
                is_allowed = text in (*FUNCTIONS, "np") or bool(_ALIAS.fullmatch(text))
            elif isinstance(node, ast.Attribute):
                is_allowed = text in [f"np.{name}" for name in (*_NUMPY, "pi")]
            elif isinstance(node, ast.BinOp):
                if isinstance(node.op, ast.BitXor):
                    raise ValueError("In a formula's functions, ^ is no power. Write ** instead.")
                # Python's own integers can grow without end.
                is_allowed = not isinstance(node.op, ast.Pow | ast.LShift) or bool(
                    _ALIAS.search(text) or _SMALL_POWER.fullmatch(text)
                )
            else:
                is_allowed = isinstance(node, _PLAIN_NODES)
            if not is_allowed:
                raise ValueError(
                    f"The formula cannot have {self._aliased.spelled(text)}. It can name columns, "
                    f"numbers and these functions: {', '.join(FUNCTIONS)}. Put anything else into "
                    "a column of the table."
                )

    def settle(self, cells: Mapping[Any, Any], *, has_intercept: bool) -> None:
        """Fix the knots, centres and contrasts, so that a term means the same in every table."""
        booleans = {f"_column{j}_" for j, c in enumerate(self.columns) if cells[c].dtype == bool}
        for factor in (factor for term in self._parsed[1] for factor in term.factors):
            if _is_boolean(ast.parse(factor.expr, mode="eval").body, booleans):
                factor.expr, factor.eval_method = f"C({factor.expr}{_MARK})", "python"
        self._specs = [self._evaluated(side, cells).model_spec for side in self._parsed]
        names = [self._term_name(name) for name in self._specs[1].column_names]
        terms = []
        for term, places in self._specs[1].term_indices.items():
            name = "Intercept" if term == "1" else ":".join(f.expr for f in term.factors)
            if not places:
                raise ValueError(
                    f"The term {self._aliased.spelled(name)} has one value in all rows, or follows "
                    "from the other terms. Leave it out."
                )
            terms += [self._aliased.spelled(name)] * len(places)
        self._are_offsets = np.array([name.startswith("offset(") for name in names], bool)
        self._are_terms = ~self._are_offsets & [has_intercept or n != "Intercept" for n in names]
        self.names, self.terms = (list(compress(each, self._are_terms)) for each in (names, terms))
        if not self.names:
            raise ValueError("The formula has no term to estimate. Name one after the ~.")

    def _term_name(self, name: str) -> str:
        # statsmodels counts the columns of a spline from 0.
        pattern = r"\b((?:bs|cr|cc)\([^\[]*(?:\[[^\]]*\][^\[]*?)?\))\[(\d+)\]"
        name = re.sub(pattern, lambda m: f"{m[1]}[{max(int(m[2]) - 1, 0)}]", name)
        return self._aliased.spelled(name)

    def design(self, cells: Mapping[Any, Any]) -> tuple[Floats, Floats]:
        """Return the (n, terms) design, and the (n,) offset."""
        matrix = np.asarray(self._evaluated(self._specs[1], cells), np.float64)
        return matrix[:, self._are_terms], matrix[:, self._are_offsets].sum(axis=1)

    def response(self, cells: Mapping[Any, Any]) -> list[Floats]:
        """Return (n, k) the outcome, and any event. Labels have a column each."""
        specs = self._specs[0], *self._specs[2:]
        return [np.asarray(self._evaluated(spec, cells), np.float64) for spec in specs]

    def _evaluated(self, side: Any, cells: Mapping[Any, Any]) -> Any:
        from formulaic.errors import FormulaicError

        frame = pd.DataFrame({f"_column{j}_": cells[name] for j, name in enumerate(self.columns)})
        options = {"context": _context(), "output": "numpy", "na_action": "ignore"}
        try:
            with np.errstate(all="ignore"):
                return side.get_model_matrix(frame, **options)
        except (FormulaicError, TypeError, ValueError) as error:
            cause = self._aliased.spelled(str(error).split("\n")[0])
            raise ValueError(
                f"The formula cannot be worked out: {cause} Check its functions' arguments, and "
                "that it calculates only with columns of numbers."
            ) from None


def _refuse_shorthands(aliased: _Aliased, terms: str) -> None:
    for power in re.finditer(r"(_column\d+_)\s*(?:\*\*|\^)\s*(\d+)", terms):
        before, name = terms[: power.start()], aliased.spelled(power[1])
        if before.count("(") == before.count(")"):
            raise ValueError(
                f"In a formula, {aliased.spelled(power[0])} would stand for {name} alone. For the "
                f"power, write I({name}**{power[2]})."
            )
    if re.search(r"(?:^|[+(])\s*\.\s*(?:$|[-+)])", terms):
        raise ValueError("The formula cannot have a dot for the other columns. Name each of them.")


def _is_boolean(node: ast.expr, columns: set[str]) -> bool:
    """Such a factor is a category, as in statsmodels."""
    match node:
        case ast.Call(ast.Name("I"), [inner]) | ast.UnaryOp(ast.Invert(), inner):
            return _is_boolean(inner, columns)
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            return _is_boolean(left, columns) and _is_boolean(right, columns)
    return isinstance(node, ast.Compare) or ast.unparse(node) in columns


def _context() -> dict[str, Any]:
    from formulaic.transforms import basis_spline
    from formulaic.utils.stateful_transforms import stateful_transform

    def extended(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        """Imputed values can lie beyond the outer knots."""
        return basis_spline(x, *args, _state=_state, **{"extrapolation": "extend"} | options)

    numpy = {name: getattr(np, name) for name in _NUMPY}
    others = {"logit": special.logit, "bs": stateful_transform(extended)}
    others["offset"] = partial(np.asarray, dtype=np.float64)
    return numpy | others | {"np": SimpleNamespace(**numpy, pi=np.pi)}

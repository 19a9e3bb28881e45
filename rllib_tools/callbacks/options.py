"""`Callback.options(...)`: RLlib builds callbacks with no arguments, so options live on a class."""

import copyreg
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from rllib_tools.capture.listener import Source
from rllib_tools.compat.types import CallbackMeta
from rllib_tools.episodes.naming import Selection
from rllib_tools.support import arguments
from rllib_tools.support.arguments import describe_options
from rllib_tools.support.paths import PathLike, absolute

P = ParamSpec("P")
C = TypeVar("C")


class ConfiguredMeta(CallbackMeta):
    """The metaclass of our callbacks. It makes a configured class print as its call."""

    def __repr__(cls) -> str:
        given = vars(cls).get("_given")
        if not given:
            return str(cls.__name__)
        return f"{cls.__name__}.options({describe_options(build_settings(cls, given))})"


def _reduce_class(cls: Any) -> Any:
    """Pickles a configured class as its base and its options, and any other by its name."""
    if "_unconfigured" in vars(cls):
        return configure, (cls._unconfigured, cls._given)
    return cls.__qualname__


copyreg.pickle(ConfiguredMeta, _reduce_class)


def build_settings(cls: Any, given: dict[str, object]) -> Any:
    fields = dataclasses.fields(cls._settings_type)
    known = [field.name for field in fields]
    for name in given:
        if name not in known:
            hint = arguments.suggestion(name, known)
            raise TypeError(f"{cls.__name__} has no option {name!r}. {hint}")
    for field in fields:
        if field.default is dataclasses.MISSING and field.name not in given:
            raise TypeError(
                f"{cls.__name__} needs a value: write {cls.__name__}.options({field.name}=...)."
            )
    return cls._settings_type(**given)


def configure(cls: Any, options: dict[str, object]) -> Any:
    base = vars(cls).get("_unconfigured", cls)
    given = {**cls._given, **options}
    settings = build_settings(base, given)
    # Plain values, so that a checkpoint does not depend on the settings class.
    given = {name: getattr(settings, name) for name in given}
    names = {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(base)(base.__name__, (base,), {**names, "_given": given, "_unconfigured": base})


def settings_of(callback: Any) -> object:
    """The settings of a callback's class or instance, or None if it is not one of ours."""
    cls = callback if isinstance(callback, type) else type(callback)
    return build_settings(cls, callback._given) if isinstance(cls, ConfiguredMeta) else None


def is_kind_of(callback: object, kind: type) -> bool:
    return isinstance(callback, kind) or (isinstance(callback, type) and issubclass(callback, kind))


def with_options(callback: Any, options: dict[str, object]) -> object:
    if isinstance(callback, type):
        return configure(callback, options)
    changed = callback()
    changed._given = {**callback._given, **options}
    vars(changed).pop("_settings", None)  # they are cached
    return changed


def is_same_callback(one: object, other: object) -> bool:
    """Whether two callbacks are of one class and have the same options.

    `is` would not tell: each call of `options` makes a new class.
    """

    def identity(callback: object) -> tuple[object, object]:
        cls = callback if isinstance(callback, type) else type(callback)
        return vars(cls).get("_unconfigured", cls), getattr(callback, "_given", None)

    return identity(one) == identity(other)


class Options(Generic[P]):
    """The `options` class method, with the signature of a settings dataclass."""

    def __init__(self, settings_type: Callable[P, object]) -> None:
        self._settings_type = settings_type

    def __set_name__(self, owner: Any, name: str) -> None:
        owner._settings_type = self._settings_type

    def __get__(self, instance: object, owner: type[C]) -> Callable[P, type[C]]:
        def options(*args: object, **given: object) -> Any:
            if args:
                first = next(iter(inspect.signature(self._settings_type).parameters), "name")
                raise TypeError(
                    f"Options go by keyword: {owner.__name__}.options({first}={args[0]!r})."
                )
            return configure(owner, given)

        options.__doc__ = f"Returns a configured {owner.__name__}.\n\n{self._settings_type.__doc__}"
        options.__signature__ = inspect.signature(self._settings_type)  # type: ignore[attr-defined]
        return options


def sources_of(source: str) -> tuple[Source, ...]:
    arguments.one_of("source", source, ("train", "evaluation", "both"))
    return tuple(each for each in ("train", "evaluation") if source in (each, "both"))


@dataclass(frozen=True, kw_only=True)
class OutputSettings:
    output_dir: "PathLike | None" = None

    def __post_init__(self) -> None:
        if self.output_dir is not None:
            vars(self)["output_dir"] = absolute(self.output_dir, "output_dir")


@dataclass(frozen=True, kw_only=True)
class SeriesSettings(OutputSettings):
    keys: Sequence[str] | None = None
    exclude: Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("keys", "exclude"):
            patterns = getattr(self, name)
            if patterns is not None:
                vars(self)[name] = arguments.strings(name, patterns, "['info/battery/*', 'obs/0']")

    @property
    def selection(self) -> Selection:
        keys = None if self.keys is None else tuple(self.keys)
        return Selection(keys, tuple(self.exclude or ()))

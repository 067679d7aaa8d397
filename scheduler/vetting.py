"""The slow checks on a job, made when it is saved, and the permissions that saving it takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from agents import prices
from agents.accounts import BUILT_IN, Account, ProviderSpec, split_model
from agents.functions import required_by, resolve, vet_call
from agents.network import is_private
from agents.outcomes import Failure
from agents.schema import Kind, Privilege
from agents.templates import vet_template
from scheduler.spec import JobSpec

Problem = tuple[tuple[str | int, ...], str]  # where in the spec, and what is wrong


def problems(spec: JobSpec, providers: Mapping[str, ProviderSpec]) -> Iterator[Problem]:
    # A labelled job's functions may exist only on its own workers.
    if spec.function and not spec.label:
        yield from _caught(("function",), vet_call, spec.function, spec.params)
    if spec.prompt:
        variables = {"inputs": list(spec.inputs), "last_output": None, "memory": None}
        for key, template in (("prompt", spec.prompt), ("system", spec.system or "")):
            yield from _caught((key,), vet_template, template, variables)
        yield from model_problems(spec, providers)
    for name, source in spec.inputs.items():
        yield from _caught(("inputs", name), vet_kind, source, not spec.label)
    for key in ("checks", "tools", "deliver"):
        for number, kind in enumerate(getattr(spec, key)):
            yield from _caught((key, number), vet_kind, kind, not spec.label)


def model_problems(spec: JobSpec, providers: Mapping[str, ProviderSpec]) -> Iterator[Problem]:
    for reference in spec.models if spec.prompt else ():
        yield from _caught(("models",), _vet_model, reference, providers)


def vet_kind(kind: Kind, functions: bool = True) -> None:
    if functions or not kind.functions():
        kind.vet()
    for template in kind.templates():
        vet_template(template)
    for name in kind.functions() if functions else ():
        resolve(name)


def vet_provider(name: str, provider: ProviderSpec) -> None:
    if name not in BUILT_IN and not provider.base_url:
        raise ValueError("needs a base_url")
    if name in BUILT_IN and not provider.base_url and provider.api != BUILT_IN[name].api:
        raise ValueError(f"the built-in {name} speaks api: {BUILT_IN[name].api}")


def awaited_jobs(spec: JobSpec) -> set[str]:
    return {job for source in spec.inputs.values() if (job := getattr(source, "job", None))}


def vet_dependencies(awaits: Mapping[str, Iterable[str]]) -> None:
    """Takes `awaited_jobs` by job name."""
    try:
        TopologicalSorter(awaits).prepare()
    except CycleError as error:
        raise ValueError(f"these jobs would wait for each other: {' -> '.join(reversed(error.args[1]))}") from None


def privileges(spec: JobSpec) -> set[Privilege]:
    needed = {privilege for kind in spec.kinds() for privilege in kind.privileges()}
    if spec.command:
        needed.add(Privilege.COMMANDS)
    if spec.secrets:
        needed.add(Privilege.SECRETS)
    for name in filter(None, [spec.function, *(name for kind in spec.kinds() for name in kind.functions())]):
        needed |= required_by(name)
    if any(is_private(address) for kind in spec.kinds() for address in kind.addresses()):
        needed.add(Privilege.PRIVATE_NETWORK)
    return needed


def _vet_model(reference: str, providers: Mapping[str, ProviderSpec]) -> None:
    provider, model = split_model(reference, providers)
    if not prices.known(Account(provider, providers[provider]), model):
        raise ValueError(
            f"no price is known for the model {model!r} at {provider}, so a budget could not be kept. Check its "
            f"spelling, or give its price under that provider. The providers are: {', '.join(providers)}"
        )


def _caught(where: tuple[str | int, ...], check: Callable[..., object], *args: object) -> Iterator[Problem]:
    try:
        check(*args)
    except (ValueError, Failure) as error:
        yield where, str(error)

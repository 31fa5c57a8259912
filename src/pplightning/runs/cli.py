"""The two commands. Nothing heavy is imported until the command line has been understood."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pplightning import ranks
from pplightning.errors import InputError, message_for
from pplightning.runs import arguments, cluster, objective, processes, resuming, settings, sweep
from pplightning.runs.folder import argument, shown
from pplightning.runs.job import Job
from pplightning.runs.signals import Stopped, stop_on_signals

_PACKAGE = Path(__file__).resolve().parents[1]
# A checkout's own conf/ comes first, so that editing it takes effect; a wheel has a copy inside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


@cache
def _run_id() -> str:
    return cluster.run_id(" ".join(sys.argv[1:]))


# `use_cache` stores the id in the config, so that a launcher's other processes get the same one.
OmegaConf.register_new_resolver("run_id", _run_id, use_cache=True, replace=True)
OmegaConf.register_new_resolver("job_name", sweep.job_name, replace=True)


class SweepStart(Callback):
    """A Hydra callback that notes a sweep's folder, and tells a search which way is better.

    With the folder known, the sweep can be summarised however it ends.
    """

    folder: ClassVar[Path | None] = None

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        SweepStart.folder = Path(config.hydra.sweep.dir).absolute()
        if "direction" not in config.hydra.sweeper:
            return
        name, overrides = config.objective, config.hydra.overrides.hydra
        wanted = objective.direction(name and str(name))
        with read_write(config.hydra):
            if wanted and (name is None or "hydra.sweeper.direction=" not in " ".join(overrides)):
                config.hydra.sweeper.direction = wanted
                overrides.append(f"hydra.sweeper.direction={wanted}")  # for the jobs' configs
            # Optuna would let the fixed value that `anchored` adds replace the swept ones.
            last = {given.partition("=")[0]: given for given in config.hydra.overrides.task}
            config.hydra.overrides.task = list(last.values())


def train() -> None:
    keys = {given.partition("=")[0] for given in sys.argv[1:]}
    if "extend" in keys and "experiment" not in keys:
        sys.argv.insert(1, "experiment=experts")
    _main("train", _train)


def infer() -> None:
    sys.argv[1:] = map(arguments.as_hydra, sys.argv[1:])
    _main("infer", _infer)


def _train(cfg: DictConfig) -> float | None:
    return _run("train", cfg)


def _infer(cfg: DictConfig) -> float | None:
    return _run("infer", cfg)


def _main(name: str, function: Callable[[DictConfig], float | None]) -> None:
    """Run the command under Hydra, and print the errors that the user can put right."""
    stop_on_signals()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that it raises its errors and does not print them
    sys.argv[1:] = map(arguments.quoted, sys.argv[1:])
    unfinished = 0
    try:
        arguments.require_settings(sys.argv[1:])
        for command in sweep.commands(sys.argv[1:], CONF / "sweep"):
            sys.argv[1:] = arguments.anchored(command)
            hydra.main(str(CONF), name, version_base="1.3")(function)()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        sys.exit(f"Error: {arguments.reworded(error, CONF)}")
    except ValueError as error:
        if not str(error).startswith("Config group override"):
            raise
        sys.exit("Error: A group such as data= or logger= takes a name. --help lists them.")
    # A job reports its own errors, so this one comes from Hydra's making the folder.
    except OSError as error:
        if (cause := message_for(error)) is None:
            raise
        sys.exit(
            f"Error: The results cannot be written. {cause}\n"
            f"Choose another folder with hydra.{'sweep' if SweepStart.folder else 'run'}.dir=DIR."
        )
    finally:
        if SweepStart.folder:
            from pplightning.runs.summary import summarise

            unfinished = summarise(SweepStart.folder)
    if unfinished:
        sys.exit(1)


def _run(kind: Literal["train", "infer"], cfg: DictConfig) -> float | None:
    """Do one job, and return its objective."""
    made = Path(HydraConfig.get().runtime.output_dir)
    job = None
    try:
        job = _job(kind, cfg)
        if job.group is not None:
            return sweep.run_job(job)
        cluster.join()
        first = ranks.rank() == 0
        if ranks.from_first(job.resumed and resuming.finished(job)):
            print(f"Already finished: {shown(job.folder)}")
        else:
            processes.run(job)
        return objective.of_job(job) if first else None
    except Stopped:
        _offer_resume(job, "Stopped.")
        raise
    except Exception as error:
        if (message := message_for(error)) is None:
            raise
        if HydraConfig.get().mode == RunMode.MULTIRUN:  # a launcher hands it back to the sweep
            raise InputError(message) from None
        print(f"Error: {message}", file=sys.stderr)
        if isinstance(error, OSError):
            _offer_resume(job, "The last checkpoint is whole.")
        sys.exit(1)
    finally:
        with suppress(OSError):
            # Hydra makes the folder before a command can be refused. It is removed only if empty.
            made.rmdir()


def _offer_resume(job: Job | None, lead: str) -> None:
    if job and job.kind == "train" and not job.group and ranks.rank() == 0:
        command = f"{job.program} {argument('resume', job.folder)}"
        if (job.folder / "config.yaml").is_file():
            print(f"\n{lead} To continue: {command}", file=sys.stderr)


def _job(kind: Literal["train", "infer"], cfg: DictConfig) -> Job:
    """The job that Hydra's config describes, with its settings resolved and checked."""
    run = HydraConfig.get()
    try:
        config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0]
        if isinstance(error, MissingMandatoryValue):
            cause = "This command needs " + arguments.as_typed(f"{error.full_key}=")
        raise InputError(cause) from None
    settings.prepare(kind, config)
    settings.require_effect(kind, run.overrides.task, OmegaConf.to_yaml(cfg))
    direction = run.sweeper.get("direction") if run.mode == RunMode.MULTIRUN else None
    if direction or config["objective"]:
        objective.arrange_scoring(config)

    folder, script = Path(run.runtime.output_dir), Path(sys.argv[0]).name
    job = Job(
        kind,
        config,
        folder,
        tuple(map(arguments.as_typed, run.overrides.task)),
        f"python {kind}.py" if script == f"{kind}.py" else f"pplightning-{kind}",
        group=folder.parent.name if run.mode == RunMode.MULTIRUN else None,
        search=getattr(direction, "name", direction),
    )
    if config.get("vae") and "latent_dim" in job.keys:
        raise InputError("latent_dim belongs to the VAE, which vae= has fixed. Give one of them.")
    if config.get("resume"):
        given = Path(config["resume"])
        return job.resuming(given.parent.parent if given.suffix == ".ckpt" else given)
    return replace(job, resumed=cluster.restarted())

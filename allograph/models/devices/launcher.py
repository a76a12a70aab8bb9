"""Start a stage on the hardware that Accelerate is configured for."""

import os
import subprocess
import sys
from pathlib import Path

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.storage import read_yaml
from allograph.models.devices.device_choice import asked_device

_LAUNCHED = "ALLOGRAPH_LAUNCHED"


def config_file() -> Path | None:
    """ACCELERATE_CONFIG_FILE, or else the file that `accelerate config` wrote."""
    if named := os.environ.get("ACCELERATE_CONFIG_FILE"):
        # A temporary experiment runs in another folder, which lacks the files that git does not track.
        path = Path(os.environ.get("DVC_ROOT", ".")) / Path(named).expanduser()
        if not path.is_file():
            raise UserError(f"ACCELERATE_CONFIG_FILE is {named}, which does not exist. Correct or unset it.")
        return path
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")) / "huggingface"
    path = Path(home).expanduser() / "accelerate" / "default_config.yaml"
    return path if path.is_file() else None


def launch_command(config: Path, module: str) -> tuple[list[str], dict[str, str]]:
    """The command that runs `module` as `config` describes, and the variables to add to its environment."""
    settings = read_yaml(config)
    if settings.get("distributed_type") == "MULTI_CPU" and settings.get("num_machines", 1) == 1:
        # Without MPI, `accelerate launch` starts one CPU process however many are asked for.
        count = settings.get("num_processes", 1)
        threads = os.environ.get("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // count)))
        launcher = ["torch.distributed.run", "--nnodes=1", f"--nproc-per-node={count}", "--rdzv-backend=c10d"]
        launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        environment = {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": threads}
    else:
        launcher = ["accelerate.commands.launch", "--config_file", str(config), "--main_training_function", "start"]
        # train.precision decides. The file's own would make a TPU store its weights in bf16.
        launcher += ["--mixed_precision", "no"]
        environment = {}
    return [sys.executable, "-m", *launcher, "-m", module], {**environment, _LAUNCHED: "1"}


def relaunch_if_configured(module: str) -> None:
    """Replace this process with Accelerate's launcher, unless there is no configuration or a launcher started it."""
    device = asked_device()
    if device != "auto":
        # Once torch-xla is installed, Accelerate takes it whatever it is asked for.
        os.environ["USE_TORCH_XLA"] = "0"
    if _LAUNCHED in os.environ or "LOCAL_RANK" in os.environ or (config := config_file()) is None:
        return
    for_cpus = read_yaml(config).get("distributed_type") == "MULTI_CPU"
    if device not in (("auto", "cpu") if for_cpus else ("auto", "cuda", "xpu")):
        say(f"The device is {device}, so the Accelerate configuration in {config} is not used.")
        return
    command, environment = launch_command(config, module)
    command, environment = [*command, *sys.argv[1:]], {**os.environ, **environment}
    say(f"Using the Accelerate configuration in {config}")
    if sys.platform == "win32":
        # There `execve` starts the program and returns at once, and DVC would go on without the stage's outputs.
        sys.exit(subprocess.run(command, env=environment, check=False).returncode)
    os.execve(command[0], command, environment)

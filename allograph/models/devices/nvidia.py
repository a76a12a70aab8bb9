"""Why this PyTorch cannot use the NVIDIA GPU that is there, and which build can."""

import os
import subprocess

import torch

# The oldest driver for each major version of CUDA.
OLDEST_DRIVER = {12: 525, 13: 580}
# The cu126 build has code for compute capabilities 5 to 9, and cu130 for 7.5 to 12.
NEWEST_IN_CU126 = 9


def cuda_problem(index: int = 0) -> str | None:
    """None where the GPU works, and where there is none."""
    if torch.version.hip or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if torch.cuda.is_available():
        major, minor = torch.cuda.get_device_capability(index)
        built = [int(name.partition("_")[2].rstrip("af")) for name in torch.cuda.get_arch_list()]
        if not built or 10 * major + minor >= min(built):
            return None
        name = torch.cuda.get_device_name(index)
        return f"This PyTorch has no code for the {name} (compute capability {major}.{minor}). {_install('cu126')}"
    if not (found := _first_gpu()):
        return None
    name, driver, capability = found
    if driver < OLDEST_DRIVER[12]:
        return f"The {name} has NVIDIA driver {driver}, and PyTorch needs {OLDEST_DRIVER[12]} or later. Update it."
    if not torch.version.cuda:
        build = "cu126" if capability <= NEWEST_IN_CU126 else "cu130"
        return f"This PyTorch is built for the CPU alone, so it cannot use the {name}. {_install(build)}"
    needed = OLDEST_DRIVER.get(int(torch.version.cuda.partition(".")[0]), 0)
    if driver < needed:
        cause = f"The {name} has NVIDIA driver {driver}, and this PyTorch (CUDA {torch.version.cuda}) needs {needed}."
        return f"{cause} {_install('cu126') if capability <= NEWEST_IN_CU126 else 'Update the driver.'}"
    return f"PyTorch cannot start CUDA on the {name}. Check CUDA_VISIBLE_DEVICES, and that this job was given a GPU."


def _install(build: str) -> str:
    version = torch.__version__.partition("+")[0]
    return f"Install another build: pip install torch=={version}+{build} --index-url https://download.pytorch.org/whl/{build}"


def _first_gpu() -> tuple[str, int, int] | None:
    """Its name, and the major versions of its driver and compute capability."""
    # A driver that is too old to know `compute_cap` is older than any GPU that cu126 lacks.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout
            name, driver, capability, *_ = [*listing.splitlines()[0].split(", "), "0"]
            return name, int(driver.partition(".")[0]), int(capability.partition(".")[0])
        except (OSError, subprocess.SubprocessError, ValueError, IndexError):
            continue
    return None

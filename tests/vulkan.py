"""A Vulkan driver that computes on the processor, so that GPU code is tested without a GPU."""

import os

import platformdirs

from foldry_cli import conda_forge


def software_vulkan() -> dict[str, str]:
    """What a new process needs in its environment to run `--device webgpu` on Mesa's lavapipe."""
    prefix = platformdirs.user_cache_path("foldry-tests") / "lavapipe"
    packages = ["mesa-lavapipe", "libvulkan-loader"]
    driver = conda_forge.installed(prefix, packages, "share/vulkan/icd.d/lvp_icd*.json")
    libraries = filter(None, [str(prefix / "lib"), os.environ.get("LD_LIBRARY_PATH")])
    return {
        "VK_ICD_FILENAMES": str(driver),
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }

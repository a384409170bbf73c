"""A Vulkan driver that computes on the processor, so that GPU code is tested without a GPU."""

import asyncio
import fcntl
import os
import shutil

import platformdirs
import rattler


def software_vulkan() -> dict[str, str]:
    """What a new process needs in its environment to run `--device webgpu` on Mesa's lavapipe."""
    cache = platformdirs.user_cache_path("foldry-tests", ensure_exists=True)
    prefix = cache / "lavapipe"
    complete = prefix / ".complete"

    async def fetch() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            ["mesa-lavapipe", "libvulkan-loader"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

    with (cache / "lavapipe.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(fetch())
            complete.touch()
    (driver,) = prefix.glob("share/vulkan/icd.d/lvp_icd*.json")
    libraries = filter(None, [str(prefix / "lib"), os.environ.get("LD_LIBRARY_PATH")])
    return {
        "VK_ICD_FILENAMES": str(driver),
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }

"""`halluguard prepare`."""

from halluguard.cli.options import DetectorOptions, with_option_groups
from halluguard.cli.terminal import console, plain, stopping_like_ctrl_c


@with_option_groups
def prepare(detector: DetectorOptions) -> None:
    """Download and prepare the models now, as when building an image. Checks then need no network.

    Downloads are kept under HF_HOME, and the prepared checker under HALLUGUARD_CACHE.
    """
    from huggingface_hub.constants import HF_HUB_CACHE

    from halluguard.models.hub import cache_folder

    with stopping_like_ctrl_c():
        detector.load().load()
    ready = f"The {detector.name} detector is ready. Its files are in {HF_HUB_CACHE} and {cache_folder('')}."
    console().print(plain(ready), soft_wrap=True)

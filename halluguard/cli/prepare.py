"""`halluguard prepare`."""

from halluguard.cli.options import DetectorOptions, with_option_groups
from halluguard.cli.terminal import say


@with_option_groups
def prepare(detector: DetectorOptions) -> None:
    """Download and prepare the models now, as when building an image. Checks then need no network.

    Downloads are kept under HF_HOME, and the prepared checker under HALLUGUARD_CACHE.
    """
    from huggingface_hub.constants import HF_HUB_CACHE

    from halluguard.models.hub import cache_folder

    detector.load().load()
    say(f"The {detector.name} detector is ready. Its files are in {HF_HUB_CACHE} and {cache_folder('')}.")

"""Files from the Hugging Face hub. Once one is cached, the network is not touched."""

from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from cbctool.errors import InputError, cause, listing
from cbctool.runtime.progress import log

PATIENCE = 15  # seconds


def _downloaded(repository: str, revision: str | None, name: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.utils import build_hf_headers, http_backoff

    # The download itself retries for minutes where there is no network. This request waits only for a busy hub.
    http_backoff(
        "HEAD",
        hub.hf_hub_url(repository, name, revision=revision),
        retry_on_exceptions=(),
        retry_on_status_codes=HTTPStatus.TOO_MANY_REQUESTS.value,
        headers=build_hf_headers(),
        timeout=PATIENCE,
    )
    return Path(hub.hf_hub_download(repository, name, revision=revision))


def hub_file(repository: str, revision: str | None, names: Sequence[str], remedy: str) -> Path:
    """The first of some files that a repository has. `remedy` says what to do where the hub cannot be reached."""
    from huggingface_hub import errors, try_to_load_from_cache

    for name in names:
        if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
            return Path(cached)
    log.info(f"downloading {names[0]} of {repository}")
    for name in names:
        try:
            return _downloaded(repository, revision, name)
        except errors.GatedRepoError as error:
            raise InputError(
                f"{repository} is gated; ask for access at https://huggingface.co/{repository}, "
                "then log in with `hf auth login` or set HF_TOKEN"
            ) from error
        except errors.RepositoryNotFoundError as error:
            raise InputError(
                f"the hub has no model {repository}; check the name or, if it is private, log in with `hf auth login`"
            ) from error
        except errors.RevisionNotFoundError as error:
            raise InputError(f"{repository} has no revision '{revision}'; name a branch, a tag or a commit") from error
        except Exception as error:  # the others come from whichever HTTP library the hub's version uses
            if not isinstance(error, errors.EntryNotFoundError) or isinstance(error, errors.LocalEntryNotFoundError):
                raise InputError(f"cannot download {name} of {repository} ({cause(error)[:80]}); {remedy}") from error
    raise InputError(f"{repository} has no {listing(names)}, so it is not in timm's format; name another backbone")


def commit_of(path: Path) -> str:
    """The commit that a cached file belongs to."""
    return next(folder.name for folder in path.parents if folder.parent.name == "snapshots")

"""The errors and warnings of reading episode files."""


class EpisodeFileError(ValueError):
    """Episodes could not be read. The message names the file, the line and the cause."""


class EpisodeFileWarning(UserWarning):
    """A damaged line or file was skipped, an evaluation is incomplete, or no episode matched."""


class StorageError(EpisodeFileError):
    """Storage or memory has failed, which says nothing about the file. It is never passed over."""


class NoEpisodesError(EpisodeFileError):
    """A path holds no evaluation episodes. It may hold runs all the same."""


class OnlyIncidentsError(NoEpisodesError):
    """A path holds incidents and nothing else, as after a crash before the first evaluation."""

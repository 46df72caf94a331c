"""Study files: a method's arguments, in TOML."""

from apportion.cli.study_file.study import StudyFile

__all__ = ["StudyFile"]

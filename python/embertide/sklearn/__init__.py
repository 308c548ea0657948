"""Embertide's models as scikit-learn estimators."""

try:
    import sklearn as _sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "embertide.sklearn needs scikit-learn: pip install 'embertide[sklearn]'"
    ) from error

from ._estimators import Classifier, Regressor

__all__ = ["Classifier", "Regressor"]

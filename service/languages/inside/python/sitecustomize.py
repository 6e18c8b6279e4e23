"""Found through PYTHONPATH by the interpreter that the service starts, warm or cold."""

import _cordon

_cordon.install()

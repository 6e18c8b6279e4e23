"""The script of a session's interpreter."""

import signal

# If the first call is cancelled while IPython loads, the signal waits for the call to begin.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

from _cordon import session  # noqa: E402

session.serve()

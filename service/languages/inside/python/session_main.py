"""The script of a session's interpreter."""

from _cordon import session

session.serve()

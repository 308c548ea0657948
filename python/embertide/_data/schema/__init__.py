from ..._old_names import moved_from

__getattr__ = moved_from(__name__)
